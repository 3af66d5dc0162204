"""The strings that a set may hold or an object may invent as keys, sorted out once."""

import math
from collections.abc import Iterable, Iterator
from heapq import merge
from itertools import islice

from lmfe_heal.parsers.engine.tokens import TokenTree
from lmfe_heal.parsers.json_schema.logic.strings import Strings, TextShape
from lmfe_heal.parsers.json_schema.states.blocked import WORDY, Blocked
from lmfe_heal.parsers.json_schema.states.kept_text import Horizon
from lmfe_heal.parsers.json_schema.states.spelling import can_always_go_on, split_words
from lmfe_heal.parsers.json_schema.string_lexeme import string_dfa
from lmfe_heal.parsers.regex.word_lists import one_of

SPARE = 8
"""More texts than a usual token holds."""

_CHARACTERS_COUNTED = 40


class StringKind:
    def __init__(self, strings: Strings | None, any_escapes: bool) -> None:
        self._strings = strings = strings or Strings()
        self.holds, self.is_listed = strings.holds, not strings.shapes
        listed = [word for word in strings.words if not any(shape.holds(word) for shape in strings.shapes)]
        self.words, others = split_words(listed, any_escapes)
        self.shapes = [*strings.shapes, *([TextShape(one_of(others))] if others else [])]
        self.bodies = [(string_dfa(shape.language), shape.least, shape.most) for shape in self.shapes]
        is_endless = all(shape.most is None and can_always_go_on(shape.language) for shape in self.shapes)
        self.blockable = [] if is_endless else self.shapes
        """The shapes, if some choice of texts can use up those that start in some way."""
        sizes = [max(shape.least, shape.language.lengths.least) for shape in self.shapes]
        self.least = 0 if self.words else min(sizes, default=0)
        self._count = max(map(_at_least, strings.shapes), default=len(strings.words)), self.is_listed
        """Of the shapes' words, or else of the listed: there are at least so many, and perhaps no more."""

    def has_more_than(self, count: int) -> bool:
        if self._count[0] <= count and not self._count[1]:
            found = sum(1 for _ in islice(Strings(shapes=self._strings.shapes).examples(), 2 * count))
            self._count = found, found < 2 * count
        return self._count[0] > count

    def tells_apart(self, tree: TokenTree, horizon: Horizon, blocked: Blocked) -> bool:
        """Whether, after an opening quote, some token may notice more than the version and the reach."""
        for body in self.bodies:
            heads = tree.heads(*body).study(horizon)
            if heads.far_reaching or any(map(WORDY, heads.texts)):
                return True
            texts = tree.texts(tree.split(*body)[0], blocked.reach) if blocked.reach else None
            if texts and texts.study(longest) >= blocked.reach:
                return True
        return bool(self.words) and any(tree.along(self.words, 0))

    def examples(self) -> Iterator[str]:
        """The short first."""
        listed, given = sorted(sorted(self._strings.words), key=len), set[str]()
        for word in merge(listed, *[shape.words() for shape in self._strings.shapes], key=len):
            if word not in given:
                given.add(word)
                yield word


def longest(texts: Iterable[bytes]) -> int:
    return max(map(len, texts))


def _at_least(shape: TextShape) -> float:
    """A lower bound on its words: those that take the widest move at each character."""
    if shape.source:
        return len(shape.quotes().first_window.words)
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
