"""From the names in a tokenizer's table to bytes, for a whole table at once."""

from __future__ import annotations

import codecs
from collections.abc import Mapping, Sequence
from itertools import count

from lmfe_heal.errors import VocabularyError

SPACE_MARK = "▁"


def _byte_alphabet() -> str:
    """Byte-level BPE writes a visible Latin-1 byte as itself, and numbers the others from U+0100."""
    stand_ins = map(chr, count(0x100))
    return "".join(c if c.isprintable() and c != " " else next(stand_ins) for c in map(chr, range(256)))


BYTE_ALPHABET = _byte_alphabet()
BYTE_NAMES = tuple(f"<0x{byte:02X}>" for byte in range(256))

_BYTE_OF = {ord(character): byte for byte, character in enumerate(BYTE_ALPHABET)}
# Any byte may be in a piece, so we join on a run that UTF-8 never has, and count the parts afterwards.
_SEPARATOR = b"\xff\xfe"


def byte_level_pieces(names: Sequence[str]) -> list[bytes | None]:
    joined = _SEPARATOR.decode("latin-1").join(names)
    try:
        pieces: list[bytes | None] = [*codecs.charmap_encode(joined, "strict", _BYTE_OF)[0].split(_SEPARATOR)]
    except UnicodeEncodeError:
        pieces = []
    return pieces if len(pieces) == len(names) else [byte_level_piece(name) for name in names]


def byte_level_piece(name: str) -> bytes:
    try:
        return codecs.charmap_encode(name, "strict", _BYTE_OF)[0]
    except UnicodeEncodeError:
        return name.encode()  # Decoders take a name with any other character as plain text.


def text_pieces(names: Sequence[str], marks: Mapping[str, str]) -> list[bytes | None]:
    """The pieces of a table that is plain text, but for `marks` such as `▁` for a space."""
    # A lone surrogate is in no name, and this handler writes it as 0xFF, which is in no UTF-8.
    joined = "\udcff".join(names).encode(errors="surrogateescape")
    for mark, meaning in marks.items():
        joined = joined.replace(mark.encode(), meaning.encode())
    return [*joined.split(b"\xff")] if names else []


def not_spelled(why: str) -> VocabularyError:
    return VocabularyError(
        f"this tokenizer's tokens do not spell a text when put end to end: {why}; "
        "byte-level BPE, SentencePiece BPE and Unigram tokenizers do"
    )
