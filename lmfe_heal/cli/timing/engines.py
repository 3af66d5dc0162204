"""This library and its peers behind one interface, each through its public API and in its best setting."""

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from lmfe_heal.errors import Error

OURS = "lmfe-heal"


@dataclass(frozen=True)
class TokenTable:
    """What every engine is given of a vocabulary."""

    pieces: Sequence[bytes | None]
    eos_token_id: int
    split_pattern: str | None = None
    """Set for a tiktoken vocabulary, which llguidance can then encode without calling Python."""
    encode: Callable[[bytes], list[int]] | None = None


class Cursor(NamedTuple):
    """One sequence. These are the library's own bound methods, so that no engine pays for a wrapper."""

    fill: Callable[[], object]
    advance: Callable[[int], object]
    can_end: Callable[[], bool] | None = None
    """For an engine whose masks leave the end token out."""


class Engine(ABC):
    """Making one imports the library and allocates the mask. All that is timed comes after that."""

    module: str
    distribution: str
    refusal: type[Exception] = Exception
    """What `compile` raises for a schema that it does not support."""

    def __init__(self, table: TokenTable) -> None:
        self.library = import_module(self.module)
        self.table = table
        self.write_to(np.zeros((len(table.pieces) + 31) // 32, dtype=np.int32))

    def write_to(self, row: Any) -> None:
        """Chooses the row for the sequences that start from now on."""
        self.row, self.address, self._words = row, row.ctypes.data, row.data

    @abstractmethod
    def set_up(self) -> None:
        """Does what is needed once for a vocabulary."""

    @abstractmethod
    def compile(self, schema: Any) -> Any: ...

    @abstractmethod
    def start(self, compiled: Any) -> Cursor:
        """A new sequence, whose masks are written to `row`."""

    def copy(self, compiled: Any) -> Any:
        """What a sequence starts from, if it is to run beside others."""
        return compiled

    def allows(self, cursor: Cursor, token: int) -> bool:
        """By the mask that was filled last."""
        if cursor.can_end and token == self.table.eos_token_id:
            return cursor.can_end()
        return bool(self._words[token >> 5] >> (token & 31) & 1)

    def _text_pieces(self) -> dict[int, bytes]:
        return {token: piece for token, piece in enumerate(self.table.pieces) if piece}


class LmfeHeal(Engine):
    module, distribution = "lmfe_heal", OURS
    refusal = Error

    def set_up(self) -> None:
        self.vocabulary = self.library.Vocabulary(self.table.pieces, eos_token_ids=[self.table.eos_token_id])

    def compile(self, schema: Any) -> Any:
        return self.library.JsonSchemaParser(schema, undeclared_keys=True)

    def start(self, compiled: Any) -> Cursor:
        matcher = self.library.Matcher(compiled, self.vocabulary)
        return Cursor(partial(matcher.fill_bitmask, self.row), matcher.advance)


class LLGuidance(Engine):
    module = distribution = "llguidance"

    slices: tuple[str, ...] | None = None
    """Its default slices are those that it recommends for JSON."""

    def set_up(self) -> None:
        table = self.table
        special = {f"<|{token}|>": token for token, piece in enumerate(table.pieces) if not piece}
        if table.split_pattern:
            self.tokenizer = self.library.LLTokenizer.from_tiktoken(
                encoder={piece: token for token, piece in self._text_pieces().items()},
                special_tokens=special,
                pattern=table.split_pattern,
                eos_token=table.eos_token_id,
                slices=self.slices,
            )
        else:
            wrapper = self.library.TokenizerWrapper(_GuidanceTokenizer(table, special))
            self.tokenizer = self.library.LLTokenizer(wrapper, slices=self.slices)

    def compile(self, schema: Any) -> Any:
        grammar = self.library.LLMatcher.grammar_from_json_schema(json.dumps(schema))
        matcher = self.library.LLMatcher(self.tokenizer, grammar, log_level=0)
        if matcher.is_error():
            raise ValueError(matcher.get_error())
        return matcher

    def copy(self, compiled: Any) -> Any:
        return compiled.deep_copy()

    def start(self, compiled: Any) -> Cursor:
        compiled.reset()  # A little faster than a copy, where only one sequence runs at a time.
        fill = partial(compiled.unsafe_compute_mask_ptr, self.address, self.row.nbytes)
        return Cursor(fill, compiled.consume_token)


class LLGuidanceUnsliced(LLGuidance):
    """Starts sooner, and makes slower masks."""

    slices = ()


class _GuidanceTokenizer:
    """The shape that llguidance asks of a bare piece list."""

    bos_token_id = None

    def __init__(self, table: TokenTable, special: dict[str, int]) -> None:
        self.tokens = [piece or b"<|%d|>" % token for token, piece in enumerate(table.pieces)]
        self.special_token_ids = list(special.values())
        self.eos_token_id = table.eos_token_id
        self._encode: Any = table.encode

    def __call__(self, text: bytes) -> Any:
        return self._encode(text)


class XGrammar(Engine):
    module = distribution = "xgrammar"
    dynamic = False

    def __init__(self, table: TokenTable) -> None:
        super().__init__(table)
        self._tensor = import_module("torch").from_numpy(self.row)[None]

    def set_up(self) -> None:
        pieces = [piece or b"" for piece in self.table.pieces]
        info = self.library.TokenizerInfo(pieces, stop_token_ids=[self.table.eos_token_id])
        self.compiler = self.library.GrammarCompiler(
            info, max_threads=1, enable_dynamic_compilation=self.dynamic
        )

    def compile(self, schema: Any) -> Any:
        return self.compiler.compile_json_schema(json.dumps(schema), strict_mode=False)

    def start(self, compiled: Any) -> Cursor:
        matcher = self.library.GrammarMatcher(compiled)
        return Cursor(partial(matcher.fill_next_token_bitmask, self._tensor), matcher.accept_token)


class XGrammarDynamic(XGrammar):
    dynamic = True


class GlrMask(Engine):
    module = distribution = "glrmask"
    strategy = "FAST_MASKS"

    def set_up(self) -> None:
        self.vocabulary = self.library.Vocab.from_id_to_bytes(self._text_pieces())

    def compile(self, schema: Any) -> Any:
        strategy = getattr(self.library.MaskStrategy, self.strategy)
        grammar = self.library.Grammar.from_json_schema(json.dumps(schema))
        return grammar.compile(self.vocabulary, mask_strategy=strategy)

    def start(self, compiled: Any) -> Cursor:
        state = compiled.start()
        return Cursor(partial(state.fill_mask, self.row), state.commit_token, state.is_accepting)


class GlrMaskFastCompile(GlrMask):
    strategy = "FAST_COMPILE"


class OutlinesCore(Engine):
    module, distribution = "outlines_core", "outlines-core"

    def set_up(self) -> None:
        tokens_by_piece: dict[bytes, list[int]] = {}
        for token, piece in self._text_pieces().items():
            tokens_by_piece.setdefault(piece, []).append(token)
        self.vocabulary = self.library.Vocabulary(self.table.eos_token_id, tokens_by_piece)

    def compile(self, schema: Any) -> Any:
        pattern = self.library.json_schema.build_regex_from_schema(json.dumps(schema))
        return self.library.Index(pattern, self.vocabulary)

    def start(self, compiled: Any) -> Cursor:
        guide = self.library.Guide(compiled)
        fill = partial(guide.write_mask_into, self.address, self.row.size, self.row.itemsize)
        return Cursor(fill, partial(guide.advance, return_tokens=False))


class LmFormatEnforcer(Engine):
    module, distribution = "lmformatenforcer", "lm-format-enforcer"

    def set_up(self) -> None:
        # Its default of 20 items would reject valid instances.
        os.environ["LMFE_MAX_JSON_ARRAY_LENGTH"] = "1000000"
        texts = {token: piece.decode(errors="replace") for token, piece in self._text_pieces().items()}
        regular = [(token, text, text.startswith(" ")) for token, text in texts.items()]
        self.data = self.library.TokenEnforcerTokenizerData(
            regular, self._decode, self.table.eos_token_id, True, len(self.table.pieces)
        )

    def _decode(self, tokens: list[int]) -> str:
        text = b"".join(self.table.pieces[token] or b"" for token in tokens)
        return text.decode(errors="replace").rstrip("\ufffd")

    def compile(self, schema: Any) -> Any:
        return self.library.TokenEnforcer(self.data, self.library.JsonSchemaParser(schema))

    def start(self, compiled: Any) -> Cursor:
        # It remembers masks by all tokens so far, prompt included. Each sequence gets a prompt of its own.
        tokens = [-1 - len(compiled.prefix_states)]

        def fill() -> None:
            self.row[:] = compiled.get_allowed_tokens(tokens).allowed_tokens.numpy()

        return Cursor(fill, tokens.append)


ENGINES: dict[str, type[Engine]] = {
    OURS: LmfeHeal,
    "llguidance": LLGuidance,
    "llguidance-unsliced": LLGuidanceUnsliced,
    "xgrammar": XGrammar,
    "xgrammar-dynamic": XGrammarDynamic,
    "glrmask-fast-masks": GlrMask,
    "glrmask-fast-compile": GlrMaskFastCompile,
    "outlines-core": OutlinesCore,
    "lm-format-enforcer": LmFormatEnforcer,
}


def installed_engines() -> list[str]:
    return [name for name, engine in ENGINES.items() if find_spec(engine.module)]
