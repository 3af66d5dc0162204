"""What a pre-tokeniser can tell about the bytes that a token adds past the prompt's end."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Hashable
from functools import lru_cache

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
    if digits := _DIGITS.match(text):
        return _kind(text[0]), digits.end(), len(text) > digits.end()
    cut = unfinished(data)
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
    characters = filter(None, (ending.decode(errors="ignore") for ending in endings))
    return tuple({unicodedata.category(character)[0]: character for character in characters}.values())
