"""Times the way from a vocabulary to a first finished document. Each measurement has a new process."""

import gc
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

from lmfe_heal.cli.timing.engines import ENGINES, Engine, LmfeHeal, TokenTable
from lmfe_heal.cli.timing.worker import JobError, in_new_process
from lmfe_heal.errors import DeadEndError, VocabularyError
from lmfe_heal.vocabulary import Vocabulary, table_of


def two_strings(first: str, second: str) -> dict[str, Any]:
    properties = {first: {"type": "string"}, second: {"type": "string"}}
    return {
        "type": "object",
        "properties": properties,
        "required": [first, second],
        "additionalProperties": False,
    }


FIRST = two_strings("first_name", "last_name"), b'{"first_name": "Ada", "last_name": "Lovelace"}'
SECOND = two_strings("city", "country"), b'{"city": "Lisbon", "country": "Portugal"}'


@dataclass(frozen=True)
class Startup:
    """Times in seconds."""

    load: float | None
    """None where the start is a piece list."""
    set_up: float
    """Of the vocabulary, as far as the engine does not leave that to the first mask."""
    first_mask: float
    step: float
    """The median, in the first document."""
    total: float
    """From the start to the mask that allows the end."""
    second_schema: float
    """From a new schema to its finished document, afterwards."""


class LongestMatch:
    """Spells a text the same way for every engine, whether or not the vocabulary has an encoder."""

    def __init__(self, pieces: Sequence[bytes | None]) -> None:
        texts = [FIRST[1], SECOND[1]]
        self._ids = {
            piece: token
            for token, piece in enumerate(pieces)
            if piece and any(piece in text for text in texts)
        }

    def __call__(self, text: bytes) -> list[int]:
        tokens = []
        while text:
            size = next((size for size in range(len(text), 0, -1) if text[:size] in self._ids), 0)
            if not size:
                raise DeadEndError(expected=repr(text[:1].decode()))
            tokens.append(self._ids[text[:size]])
            text = text[size:]
        return tokens


class Subject:
    """A tokenizer to time. Reading it here keeps its download and its imports off the clock."""

    def __init__(self, source: str, *, eos_token_id: int | None = None, timeout: float = 120) -> None:
        self._load = partial(Vocabulary.load, source, eos_token_ids=eos_token_id)
        self._timeout = timeout
        pieces, end, self._modules = in_new_process(_read, self._load, timeout=3600)
        encode = LongestMatch(pieces)
        self.table = TokenTable(pieces, end, encode=encode)
        try:
            self._tokens = encode(FIRST[1]), encode(SECOND[1])
        except DeadEndError as error:
            raise VocabularyError(f"{source} can't write JSON: {error}") from None

    def from_pieces(self, engine: str) -> Startup:
        job = ENGINES[engine], self.table, self._tokens
        result: Startup = in_new_process(_time_from_pieces, *job, timeout=self._timeout)
        return result

    def cold_and_warm(self) -> Iterator[Startup]:
        """Ours from the source: with an empty disk cache, then with what that process left in it."""
        job = self._load, self._modules, len(self.table.pieces), self.table.eos_token_id, self._tokens
        with tempfile.TemporaryDirectory(prefix="lmfe-heal-") as cache:
            for _ in range(2):
                yield in_new_process(_time_from_source, *job, timeout=self._timeout, cache=Path(cache))


def _read(load: Callable[[], Vocabulary]) -> tuple[list[bytes | None], int, list[str]]:
    before = set(sys.modules)
    vocabulary = load()
    imported = [name for name, module in sys.modules.copy().items() if name not in before and module.__spec__]
    return list(vocabulary.pieces), vocabulary.eos_token_ids[0], imported


def start_clock() -> float:
    """Imports leave a full collection due, which would land on whichever engine next makes a few objects."""
    gc.collect()
    return perf_counter()


def _time_from_pieces(kind: type[Engine], table: TokenTable, tokens: Sequence[list[int]]) -> Startup:
    engine = kind(table)
    began = start_clock()
    engine.set_up()
    return _finish(engine, tokens, began, None)


def _time_from_source(
    load: Callable[[], Vocabulary], modules: list[str], size: int, end: int, tokens: Sequence[list[int]]
) -> Startup:
    os.environ["HF_HUB_OFFLINE"] = "1"  # The files are here, and asking the hub would time the network.
    for name in modules:
        import_module(name)
    engine = LmfeHeal(TokenTable([None] * size, end))
    began = start_clock()
    engine.vocabulary = load()
    loading = perf_counter() - began
    return _finish(engine, tokens, began, loading)


def _finish(engine: Engine, tokens: Sequence[list[int]], began: float, load: float | None) -> Startup:
    if isinstance(engine, LmfeHeal):
        _ = table_of(engine.vocabulary).tree  # The first mask would build it. This only tells the two apart.
    ready = perf_counter()
    masks = _write(engine, FIRST[0], tokens[0])
    second_began = perf_counter()
    second_masks = _write(engine, SECOND[0], tokens[1])
    return Startup(
        load=load,
        set_up=ready - began - (load or 0),
        first_mask=masks[0] - ready,
        step=median(after - before for before, after in pairwise(masks)),
        total=masks[-1] - began,
        second_schema=second_masks[-1] - second_began,
    )


def _write(engine: Engine, schema: Any, tokens: list[int]) -> list[float]:
    """The time at which each mask was ready."""
    cursor, end = engine.start(engine.compile(schema)), engine.table.eos_token_id
    times = []
    for token in [*tokens, end]:
        cursor.fill()
        times.append(perf_counter())
        if not engine.allows(cursor, token):
            raise JobError(f"token {token} of a valid document was masked")
        if token != end:
            cursor.advance(token)
    return times
