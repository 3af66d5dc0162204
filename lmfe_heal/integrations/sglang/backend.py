"""The grammar backend, which runs in SGLang's scheduler."""

from __future__ import annotations

import json
import logging
from collections.abc import Callable, Collection
from typing import Any

import torch
from sglang.srt.constrained.base_grammar_backend import (
    BaseGrammarBackend,
    BaseGrammarObject,
    GrammarStats,
    InvalidGrammarObject,
)
from sglang.srt.constrained.reasoner_grammar_backend import ReasonerGrammarBackend
from sglang.srt.constrained.torch_ops.token_filter_torch_ops import set_token_filter_torch
from sglang.srt.parser.reasoning_parser import ReasoningParser
from sglang.srt.runtime_context import get_serving

from lmfe_heal.errors import Error, UsageError
from lmfe_heal.generation.engine import as_list
from lmfe_heal.lazy import cached_property
from lmfe_heal.masking.logits import apply_bitmask
from lmfe_heal.serving.constraints import Constraints
from lmfe_heal.serving.grammar import Grammar
from lmfe_heal.serving.parser_cache import shared_cache
from lmfe_heal.serving.structural_tags import UnsupportedTagError
from lmfe_heal.serving.structured import structured_parser
from lmfe_heal.vocabulary import Vocabulary

_logger = logging.getLogger("lmfe_heal")
_ANY_JSON = "$$ANY$$"


def create_backend(_: Any, tokenizer: Any, vocab_size: int, eos_token_ids: Collection[int] | None) -> Any:
    settings = get_serving()
    if settings.constrained_json_whitespace_pattern is not None:
        raise UsageError("lmfe-heal takes no whitespace pattern; use --constrained-json-max-whitespace-cnt")
    is_compact = settings.constrained_json_disable_any_whitespace
    max_whitespace = 0 if is_compact else settings.constrained_json_max_whitespace_cnt
    backend = Backend(tokenizer, vocab_size, eos_token_ids, max_whitespace)
    if not settings.reasoning_parser:
        return backend
    # SGLang does this only for its own backends.
    parser = ReasoningParser(
        model_type=settings.reasoning_parser, stream_reasoning=False, tokenizer=tokenizer
    )
    if not parser.detector.get_think_end_token_ids(tokenizer):
        return backend
    return ReasonerGrammarBackend(backend, parser, tokenizer, settings.enable_strict_thinking)


class _Masking:
    """SGLang asks the backend for these, or any one grammar of a batch."""

    @staticmethod
    def allocate_vocab_mask(vocab_size: int, batch_size: int, device: Any) -> torch.Tensor:
        return torch.full((batch_size, (vocab_size + 31) // 32), -1, dtype=torch.int32, device="cpu")

    @staticmethod
    def reset_vocab_mask(vocab_mask: torch.Tensor) -> None:
        vocab_mask.fill_(-1)

    @staticmethod
    def move_vocab_mask(vocab_mask: torch.Tensor, device: Any) -> torch.Tensor:
        # Only from pinned memory does the transfer not hold up the host.
        source = vocab_mask.pin_memory() if torch.device(device).type == "cuda" else vocab_mask
        return source.to(device, non_blocking=True)

    @staticmethod
    def apply_vocab_mask(logits: torch.Tensor, vocab_mask: torch.Tensor) -> None:
        apply_bitmask(logits, vocab_mask)


class Backend(_Masking, BaseGrammarBackend):  # type: ignore[misc]
    is_support_token_filter = True
    set_token_filter = staticmethod(set_token_filter_torch)

    def __init__(
        self, tokenizer: Any, width: int, eos_token_ids: Collection[int] | None, max_whitespace: int | None
    ) -> None:
        super().__init__()
        # Exactly those on which SGLang stops.
        end_ids = {*(eos_token_ids or ()), *as_list(tokenizer.eos_token_id)}
        end_ids.update(getattr(tokenizer, "additional_stop_token_ids", None) or ())
        vocabulary = Vocabulary.from_tokenizer(tokenizer, eos_token_ids=sorted(end_ids) or None)
        self._constraints, self._max_whitespace = Constraints(vocabulary, width), max_whitespace
        self._tokenizer, self._width = tokenizer, width
        shared_cache()  # A mistake in the operator's limits shows at the start.

    def dispatch_json(self, key_string: str) -> Any:
        return self._compiled("json", "true" if key_string == _ANY_JSON else key_string)

    def dispatch_regex(self, key_string: str) -> Any:
        return self._compiled("regex", key_string)

    def dispatch_ebnf(self, key_string: str) -> Any:
        return self._compiled("grammar", key_string)

    def dispatch_structural_tag(self, key_string: str) -> Any:
        return self._compiled("structural_tag", key_string)

    def compile_framed_grammar(self, grammar: Any, frame: Callable[[dict[str, Any]], dict[str, Any]]) -> Any:
        """For a model whose reasoning and answer are messages, with special tokens around them."""
        return self.dispatch_structural_tag(json.dumps(frame(grammar.as_format())))

    def _compiled(self, kind: str, text: str) -> Any:
        vocabulary = self._constraints.vocabulary
        try:
            parser = structured_parser({kind: text}, vocabulary, max_whitespace=self._max_whitespace)
            return _Grammar(Grammar(parser, self._constraints), kind, text)
        except UnsupportedTagError as error:
            _logger.warning("lmfe-heal: %s, so XGrammar constrains this request", error)
            return self._xgrammar.dispatch_structural_tag(text)
        except Error as error:
            return InvalidGrammarObject(f"lmfe-heal: {error}")

    @cached_property
    def _xgrammar(self) -> Any:
        """Its masks have the layout of ours, so the two can share a batch."""
        from sglang.srt.constrained.xgrammar_backend import XGrammarGrammarBackend

        return XGrammarGrammarBackend(
            self._tokenizer, self._width, [*self._constraints.vocabulary.eos_token_ids]
        )


class _Grammar(_Masking, BaseGrammarObject):  # type: ignore[misc]
    def __init__(self, grammar: Grammar, kind: str, text: str, *, is_copy: bool = False) -> None:
        super().__init__()
        self._grammar, self._kind, self._text = grammar, kind, text
        self.grammar_stats = GrammarStats(dispatch_type=kind, is_cache_hit=is_copy)

    def accept_token(self, token: int) -> None:
        if not self.try_accept_tokens([token]):
            raise ValueError(f"lmfe-heal: {self._grammar.fault}")  # Any other error would end the scheduler.

    def try_accept_tokens(self, tokens: list[int]) -> bool:
        is_accepted = self._grammar.accept(tokens)
        if is_accepted and tokens:
            self.current_token = tokens[-1]
        return is_accepted

    def rollback(self, k: int) -> None:
        self._grammar.rollback(k)

    def is_terminated(self) -> bool:
        return self._grammar.is_terminated

    def fill_vocab_mask(self, vocab_mask: torch.Tensor, idx: int) -> None:
        self._grammar.fill(vocab_mask.numpy()[idx])

    def copy(self) -> _Grammar:
        return _Grammar(self._grammar.copy(), self._kind, self._text, is_copy=True)

    def as_format(self) -> dict[str, Any]:
        """As a part of a structural tag."""
        if self._kind == "json":
            return {"type": "json_schema", "json_schema": json.loads(self._text)}
        if self._kind == "regex":
            return {"type": "regex", "pattern": self._text}
        if self._kind == "grammar":
            return {"type": "grammar", "grammar": self._text, "syntax": "auto"}
        return dict(json.loads(self._text)["format"])
