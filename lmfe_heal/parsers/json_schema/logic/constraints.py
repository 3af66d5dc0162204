"""Constraints on one value. Each is worked out on demand, for one kind of value at a time.

The *form* of a constraint for a kind is True, False, or a set of that kind: `Strings`, `Numbers`, or a
formula over shapes. Where the readings of a schema differ (two regex dialects; exact decimals and
floats), both a constraint's form and its negation's hold only the values on which they agree.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterable
from functools import reduce
from itertools import count
from typing import Any
from weakref import WeakValueDictionary

from lmfe_heal.caching import SHARED
from lmfe_heal.parsers.json_schema.logic import formulas
from lmfe_heal.parsers.json_schema.logic.formulas import Plan
from lmfe_heal.parsers.json_schema.logic.numbers import ALL_NUMBERS
from lmfe_heal.parsers.json_schema.logic.proofs import prove
from lmfe_heal.parsers.json_schema.logic.strings import ALL_STRINGS
from lmfe_heal.parsers.json_schema.logic.values import (
    ALL_KINDS,
    CONTAINERS,
    KINDS,
    NOTHING_WRITTEN,
    STRING,
)
from lmfe_heal.parsers.metering import charge, check_time

Form = Any

next_serial = count().__next__
_passing: WeakValueDictionary[Hashable, Constraint] = WeakValueDictionary()

PASSING = 10**18
"""Added to the serial of one that an output has made. No graph unlinks it, so it keeps no conjunction."""

LONG_LIVED = 10**18
"""Taken off the serial of a constraint that outlives a parser, so that it keeps none of that parser's."""


def meet(kind: int, forms: Iterable[Form]) -> Form:
    if kind & CONTAINERS:
        return formulas.both(forms)
    sets = []
    for form in forms:
        if form is False:
            return False
        if form is not True:
            sets.append(form)
    return (reduce(operator.and_, dict.fromkeys(sets)) or False) if sets else True


def join(kind: int, forms: Iterable[Form]) -> Form:
    if kind & CONTAINERS:
        return formulas.either(forms)
    sets: dict[Form, None] = {}
    for form in forms:
        if form is True:
            return True
        if form:
            sets[form] = None
    return type(next(iter(sets))).union(sets) if len(sets) > 1 else next(iter(sets), False)


class Constraint:
    __slots__ = ("__weakref__", "derived", "kinds", "satisfiable", "serial")

    def __init__(self) -> None:
        self.serial = next_serial()
        self.satisfiable: bool | None = None
        self.kinds: int | None = None
        self.derived: dict[Hashable, Any] = {}
        """Whatever has been worked out from it, here or by the parser's states."""

    @property
    def is_long_lived(self) -> bool:
        return self.serial < 0

    def unlink(self) -> list[Constraint]:
        """Lets go of all that may lead back to it, and gives the constraints among that."""
        derived, self.derived = self.derived, {}
        return [found for found in derived.values() if isinstance(found, Constraint)]

    def compile(self, kind: int, positive: bool) -> Form:
        raise NotImplementedError

    def possible_kinds(self) -> int:
        """Values of other kinds surely break it. It looks at no member of a container."""
        return ALL_KINDS

    def conjoined_keywords(self) -> list[dict[str, Any]]:
        """The keywords of some subschemas that each of its values must satisfy."""
        return []

    def form(self, kind: int, positive: bool = True) -> Form:
        key = kind if positive else -kind
        form = self.derived.get(key)
        if form is None:
            check_time()
            form = self.derived.setdefault(key, self.compile(kind, positive))
        return form

    def scalars(self, kind: int) -> Any:
        """Its `Strings` or `Numbers`, or False."""
        form = self.form(kind)
        return (ALL_STRINGS if kind == STRING else ALL_NUMBERS) if form is True else form

    def __invert__(self) -> Constraint:
        negation: Constraint = self.derived.get(Not) or self.derived.setdefault(Not, Not(self))
        return negation

    def __and__(self, other: Constraint) -> Constraint:
        if self is ALWAYS or self is other:
            return other
        return self if other is ALWAYS else all_of((self, other))

    def is_satisfiable(self) -> bool:
        return prove(self) if self.satisfiable is None else self.satisfiable

    def allowed_kinds(self) -> int:
        """The kinds of the values that satisfy it."""
        if self.kinds is None:
            possible = self.possible_kinds()
            self.kinds = sum([kind for kind in KINDS if kind & possible and self._allows(kind)])
        return self.kinds

    def is_within(self, other: Constraint) -> bool:
        """A quick test, which may miss, that each of its values satisfies `other`."""
        if other is self or other is ALWAYS or self is NEVER:
            return True
        if isinstance(self, _All) and other in self.parts:
            return True
        if not isinstance(other, Not):
            return False
        shared = self.possible_kinds() & other.inner.possible_kinds()
        if shared & CONTAINERS:
            return False
        for kind in KINDS:
            own: Form = self.form(kind) if kind & shared else False
            wanted = not own or other.form(kind)
            if wanted is not True and (own is True or not wanted or not own.is_within(wanted)):
                return False
        return True

    def includes(self, other: Constraint) -> bool:
        """Whether it is `other`, or a conjunction with all the parts of `other`."""
        return set(conjuncts(other)) <= set(conjuncts(self))

    def _allows(self, kind: int) -> bool:
        return self.plan(kind) is not None if kind & CONTAINERS else bool(self.form(kind))

    def plan(self, kind: int) -> Plan | None:
        """The first plan found is kept: it rests only on what was proved before it, so it never loops."""
        plan: Plan | None = self.derived.get(("plan", kind))
        if plan is None:
            form = self.form(kind)
            if isinstance(form, bool):
                return list if form else None
            shape, _ = formulas.parts_of(form)
            rooted = form if shape is not None else formulas.both((type(form.shapes[0])(), form))
            solution = formulas.solve(rooted, NOTHING_WRITTEN)
            if solution is not None:
                plan = self.derived.setdefault(("plan", kind), solution[1])
        return plan

    def first_kind(self) -> int:
        possible = self.possible_kinds()
        for kind in KINDS:
            if kind & possible and self._allows(kind):
                return self.derived.setdefault("first kind", kind)  # type: ignore[no-any-return]
        return 0


class _Kinds(Constraint):
    """Any value of some kinds."""

    __slots__ = ()

    def __init__(self, kinds: int) -> None:
        super().__init__()
        self.kinds = kinds
        self.satisfiable = bool(kinds)
        self.serial -= 2 * LONG_LIVED

    def compile(self, kind: int, positive: bool) -> Form:
        return bool(kind & self.allowed_kinds()) == positive

    def possible_kinds(self) -> int:
        return self.allowed_kinds()

    def __invert__(self) -> Constraint:
        if self is ALWAYS or self is NEVER:
            return NEVER if self is ALWAYS else ALWAYS
        return super().__invert__()


of_kinds: Callable[[int], Constraint] = [_Kinds(kinds) for kinds in range(ALL_KINDS + 1)].__getitem__
ALWAYS = of_kinds(ALL_KINDS)
NEVER = of_kinds(0)


@SHARED.part
def _forget_what_kinds_derived() -> None:
    """They outlive every parser. Their negations and conjunctions stay, as proofs go by identity."""
    pending = list(map(of_kinds, range(ALL_KINDS + 1)))
    for constraint in pending:
        constraint.derived = {
            key: found for key, found in constraint.derived.copy().items() if isinstance(found, Constraint)
        }
        pending += constraint.derived.values()


class Not(Constraint):
    __slots__ = ("inner",)

    def __init__(self, inner: Constraint) -> None:
        super().__init__()
        self.inner = inner
        self.serial = inner.serial

    def unlink(self) -> list[Constraint]:
        return [*super().unlink(), *([self.inner] if self.inner.derived else [])]

    def compile(self, kind: int, positive: bool) -> Form:
        return self.inner.form(kind, not positive)

    def possible_kinds(self) -> int:
        if not isinstance(self.inner, _All):
            return ALL_KINDS
        return reduce(operator.or_, [(~part).possible_kinds() for part in self.inner.parts])

    def __invert__(self) -> Constraint:
        return self.inner


class _All(Constraint):
    __slots__ = ("parts",)

    def __init__(self, parts: tuple[Constraint, ...]) -> None:
        super().__init__()
        charge(800 + 60 * len(parts))
        self.parts = parts

    def compile(self, kind: int, positive: bool) -> Form:
        return (meet if positive else join)(kind, (part.form(kind, positive) for part in self.parts))

    def possible_kinds(self) -> int:
        return reduce(operator.and_, [part.possible_kinds() for part in self.parts])


def conjuncts(constraint: Constraint) -> tuple[Constraint, ...]:
    return constraint.parts if isinstance(constraint, _All) else (constraint,)


def all_of(constraints: Iterable[Constraint]) -> Constraint:
    """Equal conjunctions are one object, which is what makes a recursive schema finite."""
    check_time()
    parts: dict[Constraint, None] = {}
    for constraint in constraints:
        if constraint is NEVER:
            return NEVER
        if isinstance(constraint, _All):
            parts.update(dict.fromkeys(constraint.parts))
        elif constraint is not ALWAYS:
            parts[constraint] = None
    if len(parts) < 2:
        return next(iter(parts), ALWAYS)
    if any(isinstance(part, Not) and part.inner in parts for part in parts):
        return NEVER
    # The newest part keeps it, so that it goes when any of its parts would.
    newest, key = max(parts, key=operator.attrgetter("serial")), frozenset(parts)
    keeper: Any = _passing if newest.serial >= PASSING else newest.derived
    conjunction: Constraint = keeper.get(key) or keeper.setdefault(key, _All(tuple(parts)))
    return conjunction


def any_of(constraints: Iterable[Constraint]) -> Constraint:
    return ~all_of([~constraint for constraint in constraints])
