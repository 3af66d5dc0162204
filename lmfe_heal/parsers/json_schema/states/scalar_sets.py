"""An open array of different strings, numbers, booleans or null, whose steps cost the same at any size.

Its frames are quick to make and are not kept. Tokens seldom reach into an item past the punctuation around
it, so the frames share their masks while the items are ordinary: see `Blocked.version`.
"""

from __future__ import annotations

import json
import math
from collections.abc import Hashable, Iterable, Iterator
from functools import cache
from heapq import merge
from itertools import chain, islice
from typing import Any, TypeGuard

from lmfe_heal.parsers.engine.dfa import Counted, byte_table
from lmfe_heal.parsers.engine.protocol import (
    MAX_ENDING,
    Completion,
    LexerState,
    Move,
    ending,
    ending_too_long,
)
from lmfe_heal.parsers.engine.tokens import TokenTree
from lmfe_heal.parsers.json_schema.logic.arrays import ArrayShape
from lmfe_heal.parsers.json_schema.logic.formulas import Formula
from lmfe_heal.parsers.json_schema.logic.values import ATOMS, CONTAINERS, NUMBER, STRING
from lmfe_heal.parsers.json_schema.states import gaps, runs
from lmfe_heal.parsers.json_schema.states.blocked import NOTHING_BLOCKED, SHORT, WORDY
from lmfe_heal.parsers.json_schema.states.bounds import scalar_size
from lmfe_heal.parsers.json_schema.states.frames import Closing, JsonFrame, Text
from lmfe_heal.parsers.json_schema.states.kept_text import ANY_NEW, NO_STAND_IN, SET_ITEM, KeptText
from lmfe_heal.parsers.json_schema.states.number_lexeme import plenty
from lmfe_heal.parsers.json_schema.states.quoted import Quoted, Usage, starts_plainly
from lmfe_heal.parsers.json_schema.states.slots import ATOM_KINDS, Slot, opened
from lmfe_heal.parsers.json_schema.states.string_kinds import SPARE, StringKind, longest
from lmfe_heal.parsers.json_schema.states.style import Style
from lmfe_heal.parsers.json_schema.states.taken_numbers import (
    NumberKind,
    TakenNumbers,
    UnusedNumber,
    scarcest_first,
)
from lmfe_heal.parsers.json_schema.states.text import (
    LandmarkWords,
    Part,
    accepted,
    without_quote,
    without_word,
)
from lmfe_heal.parsers.json_schema.string_lexeme import quoted
from lmfe_heal.parsers.metering import charge
from lmfe_heal.parsers.regex.language import ANY

_PLAIN_STARTS = byte_table([byte for byte in range(256) if starts_plainly(bytes((byte,)))])


def is_set(shape: Formula) -> TypeGuard[ArrayShape]:
    """Whether it asks only for some number of different items, all alike."""
    if not isinstance(shape, ArrayShape) or not shape.unique:
        return False
    return not (shape.prefix or shape.counters or shape.repeats or shape.excluded)


def scalar_set(shape: Formula, outer: Slot) -> Move | None:
    """What follows the opening bracket, if the array is of this kind."""
    if not is_set(shape):
        return None
    kinds = shape.rest.allowed_kinds()
    texts = shape.rest.scalars(STRING).shapes if kinds & STRING else ()
    if kinds & CONTAINERS or any(text.excluded for text in texts):
        return None
    if not any(text.source for text in texts):
        return _Set(shape, outer.style.current()).settled().start()
    is_one_shape = len(texts) == 1 and not shape.rest.scalars(STRING).words
    return _QuoteSet(shape, outer.style.current()).settled().start() if is_one_shape else None


class _Set(JsonFrame):
    """Its labels are openers, a string as bytes, a number in a tuple, and `ANY_NEW`."""

    is_shared = True

    def __init__(self, shape: ArrayShape, style: Style) -> None:
        self.shape, self.style, self.size = shape, style, 0
        self.kinds = shape.rest.allowed_kinds()
        """Those of which a value is left."""
        self.strings = StringKind(
            shape.rest.scalars(STRING) if self.kinds & STRING else None, style.is_lenient
        )
        self.words, self.blocked = self.strings.words, NOTHING_BLOCKED
        self.texts: runs.Runs = ()
        self.numbers = (
            TakenNumbers(NumberKind(shape.rest.scalars(NUMBER), style.digit_run))
            if self.kinds & NUMBER
            else None
        )
        self.name = object()
        self.dearest = cache(lambda: scalar_size(frozenset([shape.rest])) + 2)
        self.ahead: dict[Hashable, bytes] = {}
        """For a token budget: the first of the unused items, by their labels. Later frames inherit them."""

    def settled(self) -> _Set:
        """Works out what follows from its members."""
        shape, style, size, kinds = self.shape, self.style, self.size, self.kinds
        most = shape.most
        if most is None and style.max_array_length is not None:
            most = max(shape.least, style.max_array_length)
        room, short = (
            SPARE if most is None else min(SPARE, most - size),
            min(SPARE, max(0, shape.least - size)),
        )
        self.gap = gaps.gap(
            "," if size else "", kinds if room > 0 else 0, "" if short else "]", style.max_whitespace
        )
        self.is_roomy = (not kinds & STRING or self.strings.has_more_than(size + SPARE)) and (
            self.numbers is None or plenty(self.numbers.kind.dfa) > size + SPARE
        )
        counts = (
            self.gap,
            kinds,
            room,
            short,
            size.bit_length(),
            self.blocked[1:],
            self.numbers and self.numbers.blocked.version,
        )
        self.signature = (self.name, *counts) if self.is_roomy and not style.is_lenient else None
        return self

    def _copy(self) -> _Set:
        following = object.__new__(type(self))
        following.__dict__, following.style = self.__dict__.copy(), self.style
        return following

    def _plus(self, label: Any) -> _Set:
        following = self._copy()
        following.size += 1
        if self.ahead and label in self.ahead:
            charge(50 * len(self.ahead))
            following.ahead = self.ahead.copy()
            del following.ahead[label]
        if type(label) is bytes:
            following._take_text(label)
        elif type(label) is tuple:
            following._take_number(*label)
        elif label is not ANY_NEW:
            following.kinds &= ~ATOM_KINDS[label]
        return following

    def _take_text(self, text: bytes) -> None:
        words = self.words
        self.texts = runs.plus(self.texts, text)
        self.words = without_word(words, text)
        self.is_shared = self.is_shared and self.words is not words and self.size < SPARE
        self.blocked = self.blocked.after(text.decode(), self.strings.blockable, self.texts)
        if not self.words and (not self.strings.shapes or self.blocked.holds("")):
            self.kinds &= ~STRING

    def _take_number(self, value: int | float) -> None:
        assert self.numbers is not None
        self.numbers = numbers = self.numbers.plus(value)
        self.is_shared = False
        if plenty(numbers.kind.dfa) <= numbers.size and not numbers.leaves_open(numbers.kind.dfa, b""):
            self.kinds &= ~NUMBER

    def after(self, label: Any) -> Move:
        if label == '"':
            return self._open_string(), (self,)
        if label == gaps.NUMBER:
            assert self.numbers is not None
            return UnusedNumber(self.numbers.kind.dfa, b"", self.numbers, self.is_roomy), (self,)
        if label == "]":
            return ending(1)
        following = self._plus(label)
        return following.restyled() if self.style.successor else following.settled().start()

    def _open_string(self) -> LexerState:
        outcome = ANY_NEW if self.is_roomy and not self.strings.is_listed else NO_STAND_IN
        bodies = () if self.blocked.holds("") else self.strings.bodies
        parts: list[Part] = [Counted(dfa, least, most, outcome) for dfa, least, most in bodies]
        if self.words:
            parts.append(LandmarkWords(self.words, 0, without_quote, self.is_shared))
            if not bodies:
                return parts[0]
        return KeptText(parts, self.texts, SET_ITEM, self.label_of, self.is_shared, b"", self.blocked)

    def tells_apart(self, label: Any, tree: TokenTree) -> bool:
        if label == '"':
            return self.strings.tells_apart(tree, SET_ITEM.after_word, self.blocked)
        if label == gaps.NUMBER:
            return self._tells_numbers_apart(tree)
        return type(label) is tuple or (type(label) is bytes and bool(WORDY(label)))

    def _tells_numbers_apart(self, tree: TokenTree) -> bool:
        assert self.numbers is not None
        kind = self.numbers.kind
        inside, exits = tree.split(kind.dfa)
        if exits or (texts := tree.texts(inside)) is None:
            return bool(exits)
        if kind.is_countable and texts.study(longest) > SHORT:
            return True
        scarce = texts.study(scarcest_first, kind.dfa, kind.is_countable)
        count = next((count for count, text in scarce if not kind.is_whole or text.strip(b"-0.")), None)
        return count is not None and count < 1 << self.size.bit_length()

    def label_of(self, text: bytes) -> Hashable:
        # A lexer has checked the text, unless it is a prefill's.
        is_unfit = self.style.is_lenient and not self.strings.holds(text.decode())
        return None if is_unfit or runs.holds(self.texts, text) else text

    def restyled(self) -> Move:
        frame = type(self)(self.shape, self.style.current())
        for run in self.texts:
            for text in run:
                frame._take_text(text)
        for value in self.numbers.values() if self.numbers else ():
            frame._take_number(value)
        frame.size, frame.kinds, frame.is_shared = self.size, self.kinds & frame.kinds, False
        return frame.settled().start()

    def _planned(self) -> dict[Hashable, bytes]:
        """The items that finish it, or else one more."""
        count = max(1, self.shape.least - self.size)
        if count > MAX_ENDING // 2 or (self.kinds == STRING and self.strings.least > MAX_ENDING):
            raise ending_too_long()
        if len(self.ahead) < count:
            self.ahead = dict(islice(self._unused(), count + SPARE))
        return dict(islice(self.ahead.items(), count))

    def _unused(self) -> Iterator[tuple[Hashable, bytes]]:
        """Short items first."""
        atoms = [gaps.OPENERS[kind] for kind in ATOMS if kind & self.kinds]
        series: list[Iterable[tuple[Hashable, bytes]]] = [[(atom, atom.encode()) for atom in atoms]]
        if self.kinds & STRING:
            words = self.strings.examples()
            series.append((w.encode(), quoted(w)) for w in words if not runs.holds(self.texts, w.encode()))
        if (taken := self.numbers) and self.kinds & NUMBER:
            numbers = (((number,), json.dumps(number).encode()) for number in taken.kind.numbers.examples())
            series.append(pair for pair in numbers if not taken.holds(pair[1]))
        return merge(*series, key=lambda pair: len(pair[1]))

    def complete_gap(self, exits: dict[Hashable, bytes]) -> Completion:
        first, *others = self._planned().values()
        label, rest = opened(first)
        if label not in exits:  # A literal has been begun.
            ((literal, text),) = exits.items()
            return text, ending(literal, self)
        return exits[label] + b",".join([rest, *others]) + b"]", ending(1)

    def chosen_closings(self, lexer: Text) -> Iterable[Closing]:
        # An item that is planned has to be written anyway.
        start, planned = b'"' + lexer.written(), self._planned()
        texts = (text[len(start) :] for text in planned.values() if text.startswith(start))
        if found := list(islice(accepted(lexer, texts), 1)):
            return found
        # All others leave the same ending, which is then worked out once.
        is_plenty = self.is_roomy and not self.strings.is_listed
        others = super().chosen_closings(lexer)
        return [(text, ANY_NEW if is_plenty and label not in planned else label) for text, label in others]

    def likeness(self) -> Hashable:
        if not self.is_roomy or self.style.is_lenient or self.strings.least > MAX_ENDING:
            return None
        # An item of the model's own saves the last of those that are planned.
        saved = [b"", *self._planned().values()][-1]
        short = max(0, min(self.shape.least - self.size, 2))
        return self.name, self.gap, short, saved if self.strings.is_listed and self.words else len(saved)

    def most_added(self) -> float:
        """Under a pattern, an item may have to outgrow all the others to differ from them."""
        is_free = all(shape.language is ANY for shape in self.strings.shapes)
        if is_free and self.kinds == STRING and not self.strings.words:
            return 0
        return self.dearest() + (0 if is_free else max(map(len, chain(*self.texts)), default=0))

    def describe(self, inner: str | None) -> str:
        return "[*]"


class _QuoteSet(_Set):
    """Its strings are the quotes of one shape, whose index knows which starts are used up."""

    def _take_text(self, text: bytes) -> None:
        self.texts, self.is_shared = runs.plus(self.texts, text), False
        self.blocked = self.blocked if starts_plainly(text) else self.blocked.renewed()
        if not self.strings.has_more_than(sum(map(len, self.texts))):
            self.kinds &= ~STRING

    def _open_string(self) -> LexerState:
        taken = frozenset(map(bytes.decode, chain(*self.texts)))
        unused = self.strings.shapes[0].quotes().without(taken)
        return Quoted(
            unused.start(), Usage(ANY_NEW if self.is_roomy else NO_STAND_IN, True, self.style.is_lenient)
        )

    def tells_apart(self, label: Any, tree: TokenTree) -> bool:
        if label == '"':
            return tree.starting_with(_PLAIN_STARTS) is not None
        return super().tells_apart(label, tree)

    def most_added(self) -> float:
        return math.inf
