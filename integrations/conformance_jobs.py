"""Concurrent calls on a blocking generator of either ExLlama, as `lmfe-heal serve` makes them.

The only fixture is `blocking(predict)`: such a generator, wrapped, and its stand-in model.
"""

import asyncio

from integrations.serving import Obedient
from lmfe_heal.generation.threaded import threaded
from lmfe_heal.generation.wrapper import engine_of
from lmfe_heal.integrations.exllama import JobBatch


def test_calls_share_steps_and_a_fault_or_a_closed_stream_harms_no_other(blocking, smollm2, run):
    async def calls():
        endless = wrapper.stream("«ENDLESS»\n", max_tokens=200)
        assert (await anext(endless)).delta == " on"
        results = await asyncio.gather(
            wrapper.generate("«one two three four»\n", max_tokens=9),
            wrapper.generate("«FAULT»\n", max_tokens=9),
            wrapper.generate("«information»\ninform", max_tokens=9, heal="exact"),
            return_exceptions=True,
        )
        assert {(await anext(endless)).delta for _ in range(20)} == {" on"}
        await endless.aclose()
        await wrapper.generate("«five six»\n", max_tokens=9)
        return results

    wrapped, model = blocking(Obedient(smollm2))
    wrapper = threaded(engine_of(wrapped), JobBatch(engine_of(wrapped)))
    first, fault, healed = run(calls())
    assert (first.text, str(fault), healed.text) == ("one two three four", "the scripted fault", "ation")
    assert max(model.batch_sizes) > 1 and model.batch_sizes[-1] == 1
