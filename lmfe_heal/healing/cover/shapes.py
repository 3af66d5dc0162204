"""What a pre-tokeniser can tell about the bytes that a token adds past the prompt's end."""

import re
import string
import unicodedata
from collections.abc import Hashable
from functools import lru_cache

import numpy as np

from lmfe_heal.vocabulary.tree import PrefixTree

_UNFINISHED = re.compile(rb"(?:[\xc2-\xf4]|[\xe0-\xf4][\x80-\xbf]|[\xf0-\xf4][\x80-\xbf]{2})\Z")
_OPEN_CONTRACTION = re.compile(rb"'[lrv]?\Z", re.IGNORECASE)
_CONTRACTION = re.compile(r"'(?:[dmst]|ll|re|ve)", re.IGNORECASE)
_DIGITS = re.compile(r"\d+")


def unfinished(data: bytes) -> bytes:
    """The bytes of the character that `data` ends inside, if it does."""
    match = _UNFINISHED.search(data[-3:]) if data[-1:] >= b"\x80" else None
    return match[0] if match else b""


def lead_of(prompt: bytes) -> bytes:
    """The prompt's last bytes, where they change how the next ones are read."""
    match = _OPEN_CONTRACTION.search(prompt[-2:])
    return match[0] if match else unfinished(prompt)


def by_shape(tree: PrefixTree, rest: bytes, lead: bytes) -> list[bytes]:
    """The tokens that begin with `rest`, as one sorted int32 array for each shape."""
    if not (found := tree.starting_with(rest)):
        return []
    text, offsets = np.frombuffer(tree.text, np.uint8), np.frombuffer(tree.offsets, np.int32)
    tokens = np.sort(found)
    starts, ends = offsets[tokens] + len(rest), offsets[tokens + 1]
    # Most overhangs have printable ASCII at both ends, and then the first byte tells their shape.
    is_plain = _IS_PRINTABLE[text[ends - 1]] & (starts < ends) & (not lead)
    shapes = _PLAIN_SHAPES[text.take(starts, mode="clip")] * is_plain
    others = np.flatnonzero(shapes == 0)
    bounds = zip(starts[others].tolist(), ends[others].tolist(), strict=True)
    # Duplicates of one piece are few, and the encoder knows which of them it uses.
    keys = (shape_of(lead, tree.text[start:end]) if start < end else start for start, end in bounds)
    numbers = dict(_BYTE_FOR)
    shapes[others] = [numbers.setdefault(key, 256 + len(numbers)) for key in keys]
    return [tokens[shapes == shape].tobytes() for shape in np.flatnonzero(np.bincount(shapes))]


def shape_of(lead: bytes, overhang: bytes) -> Hashable:
    """Equal for two overhangs if pre-tokenisers split the prompt alike before both.

    A token was once inside one word, so only its two ends can be read differently in another place.
    """
    data = lead + overhang
    text = data.decode(errors="ignore")
    if lead.startswith(b"'"):
        if contraction := _CONTRACTION.match(text):
            return contraction[0], len(text) > contraction.end()
        text = text[len(lead) :]
    if text[:1].isdecimal() and (digits := _DIGITS.match(text)):
        return _kind(text[0]), digits.end(), len(text) > digits.end()
    cut = b"" if text.encode() == data else unfinished(data)
    ending = tuple(map(_kind, completions(cut))) if cut else text[-1:].isspace() and text[-1]
    return text and _kind(text[0]), ending


@lru_cache(maxsize=4096)
def _kind(character: str) -> Hashable:
    """Split patterns go by Unicode category, by a few single characters, and by broad ranges."""
    if character in " \t\r\n'/":
        return character
    category, code = unicodedata.category(character), ord(character)
    return category if category[0] == "L" else category[0], code < 0x80, code < 0x800, 0x4E00 <= code < 0xA000


@lru_cache(maxsize=4096)
def completions(cut: bytes) -> tuple[str, ...]:
    """One character of each kind that begins with these bytes: a late one, which seldom merges."""
    size = 2 if cut[0] < 0xE0 else 3 if cut[0] < 0xF0 else 4
    endings = [cut]
    while len(endings[0]) < size:
        stride = 1 if len(endings[0]) == size - 1 and len(endings) == 1 else 3 if size < 4 else 7
        endings = [ending + bytes((byte,)) for ending in endings for byte in range(0x80, 0xC0, stride)]
    characters = b"".join(endings).decode(errors="ignore")
    return tuple({unicodedata.category(character)[0]: character for character in characters}.values())


_IS_PRINTABLE = np.array([0x20 < byte < 0x7F for byte in range(256)])
_BYTE_FOR = {
    shape_of(b"", bytes([byte])): byte for byte in (string.ascii_letters + string.punctuation).encode()
}
"""Numbers the shapes of ASCII's letters and signs, each by one byte that has it."""
_PLAIN_SHAPES = _IS_PRINTABLE * [_BYTE_FOR.get(shape_of(b"", bytes([byte])), 0) for byte in range(256)]
