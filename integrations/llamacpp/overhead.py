"""This engine's part in `python -m perf.engines llamacpp`. All contestants go through `create_completion`."""

import json
from importlib.util import find_spec
from time import perf_counter

from llama_cpp import Llama, LlamaGrammar, LogitsProcessorList

from integrations.llamacpp import models
from lmfe_heal import Vocabulary
from lmfe_heal.integrations.llamacpp import TokenEnforcerLogitsProcessor


class TimedLlama(Llama):
    seconds_in_model = 0.0

    def eval(self, tokens):
        start = perf_counter()
        super().eval(tokens)
        self.seconds_in_model += perf_counter() - start


def contestants(schema, prompt, max_tokens):
    llm = TimedLlama(str(models.smollm2()), verbose=False)
    vocabulary = Vocabulary.from_tokenizer(llm)

    def complete(**options):
        llm.seconds_in_model = 0.0
        reply = llm(prompt, max_tokens=max_tokens, temperature=0, **options)
        return reply["usage"]["completion_tokens"], llm.seconds_in_model

    found = {
        "bare": complete,
        "lmfe-heal": lambda: complete(logits_processor=TokenEnforcerLogitsProcessor(schema, vocabulary)),
        "llama.cpp's grammar": lambda: complete(
            grammar=LlamaGrammar.from_json_schema(json.dumps(schema), verbose=False)
        ),
    }
    if find_spec("lmformatenforcer"):
        from lmformatenforcer import JsonSchemaParser
        from lmformatenforcer.integrations import llamacpp as peer

        data = peer.build_token_enforcer_tokenizer_data(llm)
        found["lm-format-enforcer"] = lambda: complete(
            logits_processor=LogitsProcessorList(
                [peer.build_llamacpp_logits_processor(data, JsonSchemaParser(schema))]
            )
        )
    return found
