"""The texts that may follow some starts, as sorted words that can be followed down a tree of tokens."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections.abc import Mapping

WINDOW = 40
"""Characters."""

NEEDS_ESCAPE = re.compile(r'(["\\\x00-\x1f])')

Reaches = Mapping[int, int]
"""For each start, the last end of a quote from there."""


def stopping(text: str) -> str:
    """The text with a backslash for each character that JSON must escape. A word stops there."""
    return NEEDS_ESCAPE.sub(r"\\", text)


class Window:
    """What may follow the first `offset` characters from some starts, which agree in those.

    A word is UTF-8. It ends with `"` at its reach, with a backslash before an escape, or with the window.
    """

    __slots__ = ("_each_word", "_starts", "name", "offset", "words")

    def __init__(self, each_word: list[bytes], starts: list[int], offset: int) -> None:
        """The two lists have an entry for each start, sorted by word."""
        self._each_word, self._starts, self.offset = each_word, starts, offset
        self.words = tuple(dict.fromkeys(each_word))
        self.name = object()

    @classmethod
    def of(cls, stopping: str, reaches: Reaches, starts: list[int], offset: int) -> Window:
        past = offset + WINDOW
        texts = [
            stopping[start + offset : start + past]
            if start + past <= reach
            else stopping[start + offset : reach] + '"'
            for start, reach in zip(starts, map(reaches.__getitem__, starts), strict=True)
        ]
        texts = [text[: text.index("\\") + 1] if "\\" in text else text for text in texts]
        order = sorted(range(len(starts)), key=texts.__getitem__)
        return cls([texts[index].encode() for index in order], [starts[index] for index in order], offset)

    def changed(self, stopping: str, old: Reaches, new: Reaches) -> Window:
        """The first window for other reaches. Most lie past the window in both, so few words change."""
        fresh = [
            start
            for start, reach in new.items()
            if (before := old.get(start, 0)) != reach and (reach < start + WINDOW or before < start + WINDOW)
        ]
        if 4 * len(fresh) > len(new):
            return Window.of(stopping, new, [*new], 0)
        stale = (old.keys() - new.keys()).union(fresh)
        if not stale:
            return self
        added = Window.of(stopping, new, fresh, 0)
        kept = [index for index, start in enumerate(self._starts) if start not in stale]
        words = [*map(self._each_word.__getitem__, kept), *added._each_word]
        starts = [*map(self._starts.__getitem__, kept), *added._starts]
        order = sorted(range(len(words)), key=words.__getitem__)
        return Window([*map(words.__getitem__, order)], [*map(starts.__getitem__, order)], 0)

    def starts(self, first: bytes, last: bytes | None = None) -> list[int]:
        """Those of a word, or of all the words up to another."""
        words = self._each_word
        return self._starts[bisect_left(words, first) : bisect_right(words, last or first)]

    def some_start(self, word: bytes) -> int:
        return self._starts[bisect_left(self._each_word, word)]
