"""The strings that a set may hold, sorted out once."""

import math
from collections.abc import Iterator
from heapq import merge
from itertools import islice

from lmfe_heal.parsers.json_schema.logic.strings import Strings, TextShape
from lmfe_heal.parsers.json_schema.states.spelling import can_always_go_on, split_words
from lmfe_heal.parsers.json_schema.string_lexeme import string_dfa
from lmfe_heal.parsers.regex.word_lists import one_of

_CHARACTERS_COUNTED = 40


class StringKind:
    def __init__(self, strings: Strings | None, any_escapes: bool) -> None:
        self._strings = strings = strings or Strings()
        self.holds = strings.holds
        listed = [word for word in strings.words if not any(shape.holds(word) for shape in strings.shapes)]
        self.words, others = split_words(listed, any_escapes)
        self.shapes = [*strings.shapes, *([TextShape(one_of(others))] if others else [])]
        self.bodies = [(string_dfa(shape.language), shape.least, shape.most) for shape in self.shapes]
        self.is_endless = all(
            shape.most is None and can_always_go_on(shape.language) for shape in self.shapes
        )
        """Whether no choice of items can use up those that start in some way."""
        sizes = [max(shape.least, shape.language.lengths.least) for shape in self.shapes]
        self.least = 0 if self.words else min(sizes, default=0)
        self._count = max([len(strings.words), *map(_at_least, strings.shapes)]), not strings.shapes
        """There are at least so many, and perhaps it is known that there are no more."""

    def has_more_than(self, count: int) -> bool:
        if self._count[0] <= count and not self._count[1]:
            found = sum(1 for _ in islice(self._strings.examples(), 2 * count))
            self._count = found, found < 2 * count
        return self._count[0] > count

    def examples(self) -> Iterator[str]:
        """The short first."""
        listed, given = sorted(sorted(self._strings.words), key=len), set[str]()
        for word in merge(listed, *[shape.words() for shape in self._strings.shapes], key=len):
            if word not in given:
                given.add(word)
                yield word


def _at_least(shape: TextShape) -> float:
    """A lower bound on its words: those that take the widest move at each character."""
    language, least, most, count = shape.language, shape.least, shape.most, 1
    if most is None and language.is_infinite():
        return math.inf
    for _ in range(min(_CHARACTERS_COUNTED, _CHARACTERS_COUNTED if most is None else most)):
        least, most = max(0, least - 1), most and most - 1
        moves = [
            (sum([high - low for low, high in chars.ranges()]), target)
            for chars, target in language.front().moves
            if target.fits(least, most)
        ]
        if not moves:
            break
        width, language = max(moves, key=lambda move: move[0])
        count *= width
    return count
