"""`wrap` for a `vllm.LLM`."""

import uuid
from collections.abc import Generator, Sequence
from contextlib import ExitStack, suppress
from typing import Any
from weakref import WeakKeyDictionary

from lmfe_heal.chat.model import TokenizerChat
from lmfe_heal.errors import GenerationError, TokenError, UsageError
from lmfe_heal.generation.engine import Options
from lmfe_heal.generation.row import Row
from lmfe_heal.integrations.versions import require_version
from lmfe_heal.integrations.vllm import lending
from lmfe_heal.integrations.vllm.engine import Order, Reply, VllmEngine, refusal
from lmfe_heal.integrations.vllm.registration import SUPPORTED
from lmfe_heal.parsers.limits import DEFAULT_LIMITS
from lmfe_heal.parsers.recognizer import Recognizer
from lmfe_heal.serving.arguments import PREFIX
from lmfe_heal.serving.descriptions import NotDataError

_NAMED = 'pass logits_processors=["lmfe_heal.integrations.vllm:LogitsProcessor"] to LLM'

_turns: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()


class OfflineEngine(TokenizerChat, VllmEngine):
    _own_settings = ("lora_request",)

    def __init__(self, llm: Any) -> None:
        require_version("vllm", SUPPORTED)
        from lmfe_heal.integrations.vllm.front_end import constraints_of

        self._llm, self._tokenizer = llm, llm.get_tokenizer()
        self._loans = ExitStack()
        self.turn = _turns.setdefault(llm, self.turn)  # Whoever steps an engine gets all its outputs.
        self.vocabulary = constraints_of(llm.llm_engine.input_processor).vocabulary
        self.context_length = llm.llm_engine.model_config.max_model_len
        start_id = self._tokenizer.bos_token_id
        self.start_token_id = self._tokenizer.eos_token_id if start_id is None else start_id

    def run(self, rows: Sequence[Row], options: Options) -> Generator[None, None, None]:
        with self._loans:
            yield from super().run(rows, options)

    def _name(self, parser: Recognizer) -> dict[str, str]:
        if parser.limits == DEFAULT_LIMITS:  # A request can't set limits.
            with suppress(NotDataError):
                return super()._name(parser)
        return {f"{PREFIX}lent": self._loans.enter_context(lending.lend(parser, self._llm))}

    def _send(self, orders: Sequence[Order]) -> Generator[None, None, None]:
        engine = self._llm.llm_engine
        if engine.has_unfinished_requests():
            raise UsageError("the LLM has other requests under way, whose outputs this call would swallow")
        running: dict[str, Order] = {}
        try:
            for order in orders:
                name = uuid.uuid4().hex
                running[name] = order
                if not self._add(name, order):
                    del running[name]
            while running:
                for output in engine.step():
                    if output.request_id in running:
                        order = running[output.request_id]
                        _take(order, output.outputs[0])
                        if order.row.is_finished:
                            engine.abort_request([output.request_id])
                            del running[output.request_id]
                yield
        finally:
            if running:
                engine.abort_request(list(running))

    def _add(self, name: str, order: Order) -> bool:
        from vllm import SamplingParams
        from vllm.exceptions import VLLMValidationError
        from vllm.sampling_params import RequestOutputKind

        settings = order.settings()
        placing = {key: settings.pop(key) for key in ("lora_request", "priority") if key in settings}
        try:
            params = SamplingParams(
                **settings, extra_args=order.arguments(), output_kind=RequestOutputKind.DELTA
            )
            prompt = {"type": "token", "prompt_token_ids": list(order.row.ids)}
            self._llm.llm_engine.add_request(name, prompt, params, **placing)
        except (VLLMValidationError, ValueError, TypeError) as error:
            order.row.fail(refusal(str(error)))
        return not order.row.is_finished


def _take(order: Order, output: Any) -> None:
    logprobs = output.logprobs and [
        {token_id: entry.logprob for token_id, entry in step.items()} for step in output.logprobs
    ]
    try:
        order.take(Reply(output.token_ids, logprobs, output.finish_reason, output.stop_reason))
    except TokenError as error:
        order.row.fail(GenerationError(f"vLLM has not loaded the plug-in: {error}; {_NAMED}"))
