"""The language of a list of words, which may be long."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from itertools import groupby

from lmfe_heal.caching import SHARED
from lmfe_heal.parsers.regex import charset
from lmfe_heal.parsers.regex.language import EMPTY, END, Context, Front, Language, tidy
from lmfe_heal.parsers.regex.lengths import exactly, in_choice
from lmfe_heal.parsers.regex.sharing import interned


class _Words(Language):
    """What is left of `listed[start:stop]`, which are sorted and agree in their first `depth` characters."""

    __slots__ = ("depth", "listed", "start", "stop")

    def __init__(self, listed: _WordList, start: int, stop: int, depth: int) -> None:
        sizes = set(map(len, listed.words[start:stop]))
        super().__init__(in_choice([exactly(size - depth) for size in sizes]), plain=True)
        self.listed, self.start, self.stop, self.depth = listed, start, stop, depth

    def parts(self, context: Context) -> Iterable[Front]:
        words, depth = self.listed.words, self.depth
        start = self.start + self.accepts_empty
        moves = []
        for char, group in groupby([word[depth] for word in words[start : self.stop]]):
            stop = start + len(list(group))
            done = len(words[stop - 1]) == depth + 1
            target = END if done else interned(_Words, self.listed, start, stop, depth + 1)
            moves.append((charset.of_char(char), target))
            start = stop
        return (Front(self.accepts_empty, tidy(moves)),)


class _WordList:
    """Gives a long tuple a hash that costs nothing."""

    def __init__(self, words: tuple[str, ...]) -> None:
        SHARED.charge(sum(map(sys.getsizeof, words)))
        self.words = words


def one_of(words: Iterable[str]) -> Language:
    """The language of these words, less any that holds a surrogate."""
    listed = sorted(filter(charset.is_writable, set(words)))
    if not any(listed):
        return END if listed else EMPTY
    return interned(_Words, interned(_WordList, tuple(listed)), 0, len(listed), 0)
