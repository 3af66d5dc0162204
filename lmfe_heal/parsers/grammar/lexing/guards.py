"""A guard is a condition on all the text that is still to come.

A lookahead is one. So is greed: `/a+/` may end only under the guard that no `a` comes next. Guards are
values, so equal ones compare equal.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple, Protocol

from lmfe_heal.caching import shared_cache
from lmfe_heal.parsers.grammar.lexing.alphabet import partition
from lmfe_heal.parsers.regex import charset
from lmfe_heal.parsers.regex.charset import CharSet
from lmfe_heal.parsers.regex.limits import spend


class Prefix(Protocol):
    """A pattern that needs more than one character to tell whether it matches the start of a text."""

    def __hash__(self) -> int: ...

    @property
    def first(self) -> CharSet: ...

    def sets(self) -> Iterable[CharSet]: ...

    def after(self, code: int) -> Guard:
        """For a character of `first`."""


class Next(NamedTuple):
    """There is a next character, and it is one of these."""

    chars: CharSet
    negated: bool = False


class Ahead(NamedTuple):
    prefix: Prefix
    negated: bool = False


class Junction(NamedTuple):
    needs_all: bool
    members: frozenset[Guard]


Guard = Next | Ahead | Junction

ALWAYS = Junction(True, frozenset())
NEVER = Junction(False, frozenset())


def all_of(*guards: Guard) -> Guard:
    return _junction(True, guards)


def any_of(*guards: Guard) -> Guard:
    return _junction(False, guards)


def _junction(needs_all: bool, guards: Iterable[Guard]) -> Guard:
    members: set[Guard] = set()
    for guard in guards:
        if isinstance(guard, Junction) and guard.needs_all == needs_all:
            members |= guard.members
        elif isinstance(guard, Junction) and not guard.members:
            return guard
        else:
            members.add(guard)
    if len(members) > 1:
        spend(len(members) / 4)
        # "No digit" and "no letter" are one condition, which makes "not `if`" needless.
        alike = [each for each in members if isinstance(each, Next) and each.negated == needs_all]
        if alike:
            chars = alike[0].chars if len(alike) == 1 else charset.union([each.chars for each in alike])
            if any(isinstance(each, Next) and not each.chars - chars for each in members.difference(alike)):
                return NEVER if needs_all else ALWAYS
            members = {Next(chars, needs_all)} | {
                each
                for each in members.difference(alike)
                if not (isinstance(each, Ahead) and each.negated == needs_all) or each.prefix.first - chars
            }
    if len(members) < 2:
        return members.pop() if members else ALWAYS if needs_all else NEVER
    return Junction(needs_all, frozenset(members))


def negation(guard: Guard) -> Guard:
    if isinstance(guard, Junction):
        return _junction(not guard.needs_all, map(negation, guard.members))
    return guard._replace(negated=not guard.negated)


def after(guard: Guard, code: int) -> Guard:
    """What is left of it once this character has come."""
    if isinstance(guard, Next):
        return ALWAYS if (code in guard.chars) != guard.negated else NEVER
    if isinstance(guard, Junction):
        if not guard.members:
            return guard
        return _junction(guard.needs_all, [after(member, code) for member in guard.members])
    if code not in guard.prefix.first:
        return ALWAYS if guard.negated else NEVER
    rest = guard.prefix.after(code)
    return negation(rest) if guard.negated else rest


def holds_at_end(guard: Guard) -> bool:
    if isinstance(guard, Junction):
        return (all if guard.needs_all else any)(map(holds_at_end, guard.members))
    return guard.negated


@shared_cache(4096)
def sets_of(guard: Guard) -> frozenset[CharSet]:
    """Those that `after` tells apart."""
    if isinstance(guard, Junction):
        return frozenset().union(*map(sets_of, guard.members))
    return frozenset([guard.chars] if isinstance(guard, Next) else guard.prefix.sets())


@shared_cache(4096)
def next_bytes(guard: Guard) -> tuple[int, int]:
    """As bits: the bytes that may come next, and those that may leave something of the guard."""
    classes = partition(sets_of(guard) | {charset.ANY_CHAR})
    allowed = affected = 0
    for code, bits in zip(classes.codes, classes.first_bytes, strict=True):
        rest = after(guard, code)
        allowed |= bits if rest != NEVER else 0
        affected |= bits if rest != ALWAYS else 0
    return allowed, affected
