"""A structured-output backend. Its masks are made in the scheduler's process, while the model runs."""

from __future__ import annotations

import logging
from typing import Any

from vllm.v1.core.sched.async_scheduler import AsyncScheduler
from vllm.v1.core.sched.scheduler import Scheduler as SyncScheduler
from vllm.v1.structured_output.backend_types import StructuredOutputGrammar
from vllm.v1.structured_output.backend_xgrammar import XgrammarBackend

from lmfe_heal.integrations.vllm.front_end import BACKEND, COMPACT_BACKEND, read_constraints
from lmfe_heal.lazy import cached_property
from lmfe_heal.serving.constraints import Constraints
from lmfe_heal.serving.grammar import Grammar
from lmfe_heal.serving.structural_tags import UnsupportedTagError
from lmfe_heal.serving.structured import structured_parser

_logger = logging.getLogger("vllm.lmfe_heal")  # vLLM shows only the loggers under its own.
_OWN_BACKENDS = ("auto", "xgrammar", "guidance", "outlines")
"""A front end that our plug-in does not reach, such as the one in Rust, names one of these."""


class Scheduler:
    """For `--scheduler-cls`. It gives the scheduler that vLLM would have made, with our backend in it.

    vLLM's list of backends is closed, and this is the nearest hook.
    """

    def __new__(cls, *, vllm_config: Any, structured_output_manager: Any, **others: Any) -> Any:
        if not vllm_config.model_config.skip_tokenizer_init:
            manager, constraints = structured_output_manager, read_constraints(vllm_config.model_config)
            is_compact = vllm_config.structured_outputs_config.disable_any_whitespace
            for name in (BACKEND, COMPACT_BACKEND, *_OWN_BACKENDS):
                compact = is_compact or name == COMPACT_BACKEND
                manager.backends[name] = Backend(vllm_config, manager.tokenizer, constraints, compact)
        kind = AsyncScheduler if vllm_config.scheduler_config.async_scheduling else SyncScheduler
        return kind(vllm_config=vllm_config, structured_output_manager=structured_output_manager, **others)


class Backend:
    def __init__(self, vllm_config: Any, tokenizer: Any, constraints: Constraints, is_compact: bool) -> None:
        self._config, self._tokenizer = vllm_config, tokenizer
        self._constraints, self._is_compact = constraints, is_compact

    def compile_grammar(self, request_type: Any, spec: str, stop_token_ids: set[int] | None = None) -> Any:
        kind = request_type.name.lower()
        outputs = {kind: kind == "json_object" or spec, "disable_any_whitespace": self._is_compact}
        try:
            parser = structured_parser(outputs, self._constraints.vocabulary)
        except UnsupportedTagError as error:
            _logger.warning("lmfe-heal: %s, so XGrammar constrains this request", error)
            return self._xgrammar.compile_grammar(request_type, spec, stop_token_ids)
        return _Grammar(Grammar(parser, self._constraints, stop_token_ids or (), _logger))

    def destroy(self) -> None:
        vars(self).pop("_xgrammar", None)

    @cached_property
    def _xgrammar(self) -> Any:
        return XgrammarBackend(self._config, self._tokenizer, self._config.model_config.get_vocab_size())


class _Grammar(StructuredOutputGrammar):  # type: ignore[misc]
    def __init__(self, grammar: Grammar) -> None:
        self._grammar = grammar

    def accept_tokens(self, request_id: str, tokens: list[int]) -> bool:
        return self._grammar.accept(tokens)

    def validate_tokens(self, tokens: list[int]) -> list[int]:
        return tokens[: self._grammar.count_allowed(tokens)]

    def rollback(self, num_tokens: int) -> None:
        self._grammar.rollback(num_tokens)

    def fill_bitmask(self, bitmask: Any, batch_index: int) -> None:
        self._grammar.fill(bitmask.numpy()[batch_index])

    def is_terminated(self) -> bool:
        return self._grammar.is_terminated

    def reset(self) -> None:
        self._grammar.rollback(self._grammar.taken)
