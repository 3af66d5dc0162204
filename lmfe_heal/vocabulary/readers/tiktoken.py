"""tiktoken's rank files and `Encoding` objects."""

import re
import zlib
from binascii import a2b_base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from operator import iadd
from pathlib import Path
from typing import Any

from lmfe_heal.errors import VocabularyError
from lmfe_heal.lazy import cached_property
from lmfe_heal.vocabulary.contents import Contents
from lmfe_heal.vocabulary.encoder import Encoder, Merge
from lmfe_heal.vocabulary.readers import llama
from lmfe_heal.vocabulary.readers.faults import reported_as, table_size
from lmfe_heal.vocabulary.settings import Settings, checked_id

# The decoder of base64 would pass over these.
_STRAY = re.compile(r"[^A-Za-z0-9+/=\s]")
_RUN = 25_000
_LONG_SPACE = re.compile(rf"(?<!\s)\s{{{_RUN},}}")


def read_bytes(data: bytes, path: Path, settings: Settings) -> Contents:
    # tiktoken's own loader keeps a copy under the file's name, and serves that after the file has changed.
    try:
        text = data.decode("utf-8-sig")
        if stray := _STRAY.search(text):
            raise ValueError(f"{stray[0]!r} at offset {stray.start()}")
        fields = text.split()
        ranks = dict(zip(map(a2b_base64, fields[::2]), map(int, fields[1::2]), strict=True))
    except ValueError as error:
        raise VocabularyError(
            f"{path} must have a piece in base64 and its rank on each line: {error}"
        ) from error
    if len(set(ranks.values())) * 2 != len(fields):
        raise VocabularyError(f"{path} has a piece or a rank twice")
    pieces = _by_id(ranks)
    named = settings.special_tokens(lambda _: None)
    known = llama.BY_CHECKSUM.get(zlib.crc32(b"".join(filter(None, pieces))))
    if known is None:
        return Contents.of(pieces, named, settings.end_ids(named, len(pieces)), None, lists_every_id=False)
    renamed = set(named.values())
    usual = {
        name: token for token, name in enumerate(known.special_names(), len(pieces)) if token not in renamed
    }
    return _contents(pieces, known.pattern, usual | named, settings)


def read(encoding: Any, settings: Settings) -> Contents:
    special = dict(encoding._special_tokens)
    return _contents(_by_id(encoding._mergeable_ranks), encoding._pat_str, special, settings)


def read_after_special_tokens(encoding: Any, names: Sequence[str], settings: Settings) -> Contents:
    """For a tokenizer that gives its special tokens the lowest ids, and moves the ranks up."""
    pieces = [None] * len(names) + _by_id(encoding._mergeable_ranks)
    return _contents(pieces, encoding._pat_str, {name: token for token, name in enumerate(names)}, settings)


def _contents(
    pieces: list[bytes | None], pattern: str, special: dict[str, int], settings: Settings
) -> Contents:
    start_ids = settings.start_ids(special)
    if start_ids is None:
        start_ids = tuple(special[name] for name in ("<|begin_of_text|>", "<s>") if name in special)[:1]
    size = max(len(pieces), checked_id(max(special.values(), default=0)) + 1)
    encoder = TiktokenEncoder(pieces, pattern, special, start_ids)
    return Contents.of(pieces, special, settings.end_ids(special, size), encoder)


def _by_id(ranks: Mapping[bytes, int]) -> list[bytes | None]:
    pieces: list[bytes | None] = [None] * table_size(ranks.values())
    for piece, rank in ranks.items():
        pieces[rank] = piece
    return pieces


def _parts(text: str) -> list[str]:
    """The library overflows its stack on a very long run of whitespace, so such a run is cut."""
    if len(text) <= _RUN:
        return [text]
    cuts = [cut for run in _LONG_SPACE.finditer(text) for cut in range(run.start() + _RUN, run.end(), _RUN)]
    return [text[start:end] for start, end in pairwise([0, *cuts, len(text)])]


@dataclass(eq=False, repr=False)
class TiktokenEncoder(Encoder):
    _pieces: Sequence[bytes | None]
    _pattern: str
    _special_tokens: dict[str, int]
    _start_ids: tuple[int, ...]

    @reported_as("the tokenizer can't encode the text")
    def encode(self, text: str) -> list[int]:
        return reduce(iadd, map(self._backend.encode_ordinary, _parts(text)))

    @reported_as("the tokenizer can't encode the text")
    def encode_special(self, text: str) -> list[int]:
        return [token for part in _parts(text) for token in self._backend.encode(part, allowed_special="all")]

    @cached_property
    def _backend(self) -> Any:
        from tiktoken import Encoding

        return Encoding(
            "lmfe-heal",
            pat_str=self._pattern,
            mergeable_ranks={piece: token for token, piece in enumerate(self._pieces) if piece},
            special_tokens=self._special_tokens,
        )

    @property
    def merge(self) -> Merge:
        return "by id"
