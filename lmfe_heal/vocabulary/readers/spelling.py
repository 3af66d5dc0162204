"""From the names in a tokenizer's table to bytes, for a whole table at once."""

import codecs
from collections.abc import Callable, Mapping, Sequence
from itertools import count

from lmfe_heal.errors import VocabularyError

Spelling = Callable[[Sequence[str]], list[bytes | None]]

SPACE_MARK = "▁"
SPACE_MARKS = {SPACE_MARK: " "}


def _byte_alphabet() -> str:
    """Byte-level BPE writes a visible Latin-1 byte as itself, and numbers the others from U+0100."""
    stand_ins = map(chr, count(0x100))
    return "".join(c if c.isprintable() and c != " " else next(stand_ins) for c in map(chr, range(256)))


BYTE_ALPHABET = _byte_alphabet()
BYTE_NAMES = tuple(f"<0x{byte:02X}>" for byte in range(256))

_FALLBACK_BYTES = {name: bytes([byte]) for byte, name in enumerate(BYTE_NAMES)}
# Python makes a fast codec of an alphabet only if byte 0 is U+0000.
_CODEC = codecs.charmap_build("\0" + BYTE_ALPHABET[1:])
# Any byte may be in a piece, so we join on a run that UTF-8 never has, and count the parts afterwards.
_SEPARATOR = b"\xff\xfe"


def byte_level_pieces(names: Sequence[str]) -> list[bytes | None]:
    joined = _SEPARATOR.decode("latin-1").join(names)
    try:
        pieces: list[bytes | None] = [*_from_alphabet(joined).split(_SEPARATOR)]
    except UnicodeEncodeError:
        pieces = []
    return pieces if len(pieces) == len(names) else [byte_level_piece(name) for name in names]


def byte_level_piece(name: str) -> bytes:
    try:
        return _from_alphabet(name)
    except UnicodeEncodeError:
        return name.encode()  # Decoders take a name with any other character as plain text.


def _from_alphabet(text: str) -> bytes:
    return codecs.charmap_encode(text.replace(BYTE_ALPHABET[0], "\0"), "strict", _CODEC)[0]


def byte_fallback_pieces(names: Sequence[str], marks: Mapping[str, str]) -> list[bytes | None]:
    """The same as `text_pieces`, but a name like `<0x0A>` is that byte."""
    return list(map(_FALLBACK_BYTES.get, names, text_pieces(names, marks)))


def text_pieces(names: Sequence[str], marks: Mapping[str, str]) -> list[bytes | None]:
    """The pieces of a table that is plain text, but for `marks` such as `▁` for a space."""
    for mark, meaning in marks.items():
        names = [name.replace(mark, meaning) for name in names]
    return list(map(str.encode, names))


def not_spelled(why: str) -> VocabularyError:
    return VocabularyError(
        f"this tokenizer's tokens do not spell a text when put end to end: {why}; "
        "byte-level BPE, SentencePiece BPE and Unigram tokenizers do"
    )
