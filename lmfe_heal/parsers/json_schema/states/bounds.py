"""A bound on the bytes that finish a document from anywhere in it. Above it, no step is checked.

One pass over the schema finds it. The pass goes by *stacks*: the constraints that may hold together at one
position. Whichever of them do, a value needs no more members than all of them ask for.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence
from itertools import combinations
from typing import Any, NamedTuple, TypeVar

from lmfe_heal.errors import LimitError
from lmfe_heal.parsers.json_schema.logic.arrays import ArrayShape
from lmfe_heal.parsers.json_schema.logic.constraints import ALWAYS, NEVER, Constraint, all_of
from lmfe_heal.parsers.json_schema.logic.formulas import Either, shapes_in
from lmfe_heal.parsers.json_schema.logic.key_regions import regions, unused_keys
from lmfe_heal.parsers.json_schema.logic.number_shapes import NumberShape
from lmfe_heal.parsers.json_schema.logic.numbers import Numbers
from lmfe_heal.parsers.json_schema.logic.objects import ObjectShape
from lmfe_heal.parsers.json_schema.logic.strings import Strings, TextShape
from lmfe_heal.parsers.json_schema.logic.values import ARRAY, NOTHING_WRITTEN, NUMBER, OBJECT, STRING
from lmfe_heal.parsers.json_schema.states.shortest import shortest
from lmfe_heal.parsers.json_schema.string_lexeme import quoted
from lmfe_heal.parsers.metering import check_time
from lmfe_heal.parsers.regex import language as regular
from lmfe_heal.parsers.regex.language import ANY
from lmfe_heal.parsers.regex.short_words import UNFINISHED_CHAR, longest_ending

T = TypeVar("T")

_STACKS_SURVEYED = 5000
_CROSSED = 4
"""Every combination of up to so many constraints or patterns is tried."""

_TO_DIFFER = 8
"""Bytes that a key or a scalar may need so as to equal no earlier one."""

_ANY_SCALAR = UNFINISHED_CHAR + _TO_DIFFER + 2

_Stack = frozenset[Constraint]


class _Sizes(NamedTuple):
    whole: float
    """The most that is written for a value that has not been begun."""
    rest: float
    """The most that is written for one that has."""


_ANY_VALUE = _Sizes(5, _ANY_SCALAR + 4)
"""Its closing brackets are counted apart, by depth."""


class Survey:
    def __init__(self, root: Constraint, fills_all: bool) -> None:
        self._fills_all = fills_all
        self._sizes: dict[_Stack, _Sizes | None] = {}
        self._is_recursive = False
        self._scalar = self._key = _ANY_VALUE.rest
        self._level = 1.0
        try:
            rest = self._measure(_stack([root])).rest
        except (LimitError, RecursionError):
            check_time()  # A bound that was not found for lack of time must not be kept.
            rest, self._is_recursive = math.inf, False
        self._sizes.clear()
        # Where there is no deepest value, each open container is counted as the dearest of all.
        innermost = self._scalar + self._key + self._level
        self.base = 2 * innermost if self._is_recursive else rest
        self.per_level = self._level if self._is_recursive else 1

    def _measure(self, stack: _Stack) -> _Sizes:
        if not stack:
            return _ANY_VALUE
        if stack in self._sizes:
            sizes = self._sizes[stack]
            self._is_recursive |= sizes is None
            return sizes or _Sizes(math.inf, 0)
        if len(self._sizes) > _STACKS_SURVEYED:
            raise LimitError("the schema is too large to survey", limit="stacks", value=_STACKS_SURVEYED)
        check_time()
        self._sizes[stack] = None
        scalar = scalar_size(stack)
        self._scalar = max(self._scalar, scalar + _ANY_SCALAR)
        found = [_Sizes(scalar, scalar + _ANY_SCALAR), _ANY_VALUE]
        found += map(self._array, _groups(_forms(stack, ARRAY)))
        found += map(self._object, _groups(_forms(stack, OBJECT)))
        sizes = self._sizes[stack] = _Sizes(*map(max, zip(*found, strict=True)))
        return sizes

    def _member(self, constraints: Iterable[Constraint], must_differ: bool) -> _Sizes:
        listed = list(constraints)
        stack = _stack(listed)
        if not stack and ALWAYS not in listed:
            return _Sizes(0, 0)
        whole, rest = self._measure(stack)
        if must_differ and _quote_shapes(_forms(stack, STRING)):
            self._scalar = math.inf  # It may have to outgrow all the others.
            return _Sizes(math.inf, math.inf)
        if must_differ:
            return _Sizes(whole + rest + _TO_DIFFER, 2 * rest)
        if len(stack) <= _CROSSED and not self._fills_all:
            choices = map(all_of, _subsets(stack))
            whole = max([_ANY_VALUE.whole, *[len(shortest(c)) for c in choices if c.is_satisfiable()]])
        return _Sizes(whole, rest)

    def _array(self, shapes: Sequence[ArrayShape]) -> _Sizes:
        if any(shape.repeats for shape in shapes):
            self._level = math.inf  # It may have to repeat an item of any length.
            return _Sizes(math.inf, math.inf)
        counters = [counter for shape in shapes for counter in shape.counters]
        must_differ = any(shape.compares_values for shape in shapes)
        items = [
            self._member([*[s.item(index) for s in shapes], *[c.constraint for c in counters]], must_differ)
            for index in range(max([shape.horizon() for shape in shapes]) + 1)
        ]
        count = max([shape.least for shape in shapes]) + sum([c.start + c.least for c in counters])
        count += sum([len(rival) + 1 for shape in shapes for rival in shape.excluded])
        largest = 1 + max([item.whole for item in items])
        if count == 1 and not counters and not any(shape.excluded for shape in shapes):
            largest = self._member([shape.item(0) for shape in shapes], False).whole  # It has no rival yet.
        return self._container(count * largest if count else 0, [(0, item) for item in items])

    def _object(self, shapes: Sequence[ObjectShape]) -> _Sizes:
        names = {key: len(quoted(key)) + 2 for shape in shapes for key in shape.names if key.isprintable()}
        names.update({k: 6 * len(k) + 4 for shape in shapes for k in shape.names if not k.isprintable()})
        keys: dict[str, float] = dict(names)
        for region in regions(tuple(dict.fromkeys([p for shape in shapes for p in shape.patterns]))):
            for key in unused_keys(region, names, NOTHING_WRITTEN):
                keys[key] = longest_ending(region) + _TO_DIFFER + 4
                break
        somes = [some.constraint for shape in shapes for some in shape.somes]
        rivals = sum([len(shape.excluded) for shape in shapes])
        members = {
            key: (size, self._member([*[shape.value(key) for shape in shapes], *somes], rivals > 0))
            for key, size in keys.items()
        }
        needed = {key for shape in shapes for key in shape.required}
        if self._fills_all:
            needed.update([key for shape in shapes for key in shape.declared or ()])
        total = sum([members[key][0] + members[key][1].whole for key in needed])
        if count := max([shape.least for shape in shapes]) + len(somes) + rivals:
            total += count * max([size + value.whole for size, value in members.values()], default=0)
        return self._container(total, list(members.values()))

    def _container(self, needed: float, members: list[tuple[float, _Sizes]]) -> _Sizes:
        """`members` are the sizes of each key and of its value."""
        whole = 2 + needed
        self._level = max(self._level, whole)
        self._key = max([self._key, *[key + UNFINISHED_CHAR for key, _ in members]])
        return _Sizes(
            whole, whole + max([key + UNFINISHED_CHAR + value.rest for key, value in members], default=0)
        )


def _stack(constraints: Iterable[Constraint]) -> _Stack:
    return frozenset(constraints) - {ALWAYS, NEVER}


def _subsets(members: Collection[T]) -> list[tuple[T, ...]]:
    return [some for count in range(len(members)) for some in combinations(members, count + 1)]


def _forms(stack: _Stack, kind: int) -> list[Any]:
    forms = [constraint.form(kind) for constraint in stack if kind & constraint.possible_kinds()]
    return [form for form in forms if not isinstance(form, bool)]


def _groups(forms: list[Any]) -> list[Any]:
    """Shapes that may have to hold together. The options of one choice never do."""
    if len(forms) == 1 and isinstance(forms[0], Either):
        return [shapes_in(option) for option in forms[0].options]
    return [[shape for form in forms for shape in shapes_in(form)]] if forms else []


def scalar_size(stack: _Stack) -> float:
    """A bound on the bytes that finish a scalar, if it need not differ from others."""
    return max(5, _string_size(_forms(stack, STRING)), _number_size(_forms(stack, NUMBER)))


def _quote_shapes(sets: list[Strings]) -> list[TextShape]:
    return [shape for strings in sets for shape in strings.shapes if shape.source]


def _string_size(sets: list[Strings]) -> float:
    words = [word for strings in sets for word in strings.words]
    size: float = max(
        [len(word) + 2 if word.isalnum() and word.isascii() else len(ascii(word)) * 2 for word in words],
        default=0,
    )
    if quotes := _quote_shapes(sets):
        # Other sets may rule out all but the longest quotes.
        is_alone = len({(strings.words, strings.shapes) for strings in sets}) == 1
        size = max(size, *[1 + shape.quotes().longest_ending() if is_alone else math.inf for shape in quotes])
    shapes = [[shape for shape in strings.shapes if not shape.source] for strings in sets]
    least = max([shape.least for some in shapes for shape in some], default=0)
    patterns = [found for some in shapes if (found := {shape.language for shape in some} - {ANY})]
    languages = set().union(*patterns)
    if len(patterns) > 1 and len(languages) > 1:
        if len(languages) > _CROSSED:
            return math.inf
        languages = set(map(regular.all_of, _subsets(languages)))
    return max(size, 2 + max([least, *[longest_ending(language, least) for language in languages]]))


def _number_size(sets: list[Numbers]) -> int:
    return sum([max(map(_digits, numbers.shapes), default=0) for numbers in sets])


def _digits(shape: NumberShape) -> int:
    """Enough to reach an end and scale to it. A large step may take all the digits there are."""
    if any(step.numerator > 10 for step in (shape.step, *shape.non_steps) if step):
        return 2 * shape.digits_needed + 8
    orders = [] if shape.is_float else [order for _, order in shape.ends if order <= shape.digits_needed]
    return 8 + max([0, *orders, *[len(digits) for digits, _ in shape.ends]])
