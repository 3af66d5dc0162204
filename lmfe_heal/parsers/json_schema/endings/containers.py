"""What the array or object that a state is in still needs, whichever class of state holds it."""

from __future__ import annotations

from collections.abc import Iterator

from lmfe_heal.parsers.json_schema.endings.values import Members, members, needs_search, size_of
from lmfe_heal.parsers.json_schema.logic.formulas import Formula, shapes_in
from lmfe_heal.parsers.json_schema.logic.values import Written
from lmfe_heal.parsers.json_schema.states.arrays import _AnyArray, _PlainArray
from lmfe_heal.parsers.json_schema.states.lexing import Follow
from lmfe_heal.parsers.json_schema.states.objects import _AnyObject, _Member
from lmfe_heal.parsers.json_schema.states.plain_objects import _PlainMember, _PlainObject

OpenObject = _PlainObject | _AnyObject


def keys_so_far(follow: _PlainObject) -> frozenset[str]:
    return frozenset([key.decode() for run in follow.progress.used for key in run])


def _alternatives(follow: Follow) -> Iterator[tuple[Formula, Written]]:
    if isinstance(follow, _PlainObject):
        yield follow.menu.shape, Written(follow.progress.size, keys_so_far(follow), ())
    elif isinstance(follow, _AnyObject):
        yield from ((shaped.offered, follow.written) for shaped in follow._shaped)
    elif isinstance(follow, _PlainArray):
        yield follow._shape, Written(follow._size, frozenset(), ())
    elif isinstance(follow, _AnyArray):
        yield from ((thread.formula, follow._written) for thread in follow._threads)


def plans(follow: Follow) -> list[Members]:
    """For each alternative the members that finish it, the shortest first."""
    return sorted([members(formula, written) for formula, written in _alternatives(follow)], key=size_of)


def owner_of(follow: Follow) -> Follow:
    """The array or object that a slot is a place in."""
    return follow._object if isinstance(follow, _Member | _PlainMember) else follow


def is_searching(follow: Follow) -> bool:
    """Whether the container may take members for ever without getting nearer to its end."""
    alternatives = _alternatives(owner_of(follow))
    return any(needs_search(shape) for formula, _ in alternatives for shape in shapes_in(formula))


def wanted_keys(follow: OpenObject) -> Iterator[str]:
    """The keys that bring the end nearer, the best first. The options may forbid some of them here."""
    if isinstance(follow, _PlainObject) and follow.progress.missing:
        yield from sorted(follow.menu.shape.required - keys_so_far(follow))
        return
    for plan in plans(follow):
        yield from (key for key, _ in plan)
    if isinstance(follow, _AnyObject):
        yield from (offer.declared[index] for offer, index in follow._first_to_fill.items())
