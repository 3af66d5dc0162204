"""A tool's arguments, and the objects and arrays in them, in a notation that is not JSON.

The logic of JSON schemas says which member may come next, and what its value must satisfy.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from functools import partial
from math import inf
from typing import Any, NamedTuple

from lmfe_heal.caching import shared_cache
from lmfe_heal.chat.replies.formats import KEY, Listing, Notation
from lmfe_heal.chat.replies.notes import Role, note
from lmfe_heal.chat.replies.placeholders import filled
from lmfe_heal.chat.replies.values import Values
from lmfe_heal.errors import SchemaError
from lmfe_heal.parsers.combinators.free_text import Text
from lmfe_heal.parsers.combinators.leaves import Literal
from lmfe_heal.parsers.combinators.markup import Markup
from lmfe_heal.parsers.combinators.nodes import Node
from lmfe_heal.parsers.combinators.places import Bound, Place, Scope
from lmfe_heal.parsers.combinators.transcripts import Chain, Jump, Later, Machine, Switch, one_of
from lmfe_heal.parsers.engine.tables import current_tables
from lmfe_heal.parsers.json_schema.logic.arrays import ArrayShape
from lmfe_heal.parsers.json_schema.logic.branches import branches, spread
from lmfe_heal.parsers.json_schema.logic.constraints import ALWAYS, Constraint, of_kinds
from lmfe_heal.parsers.json_schema.logic.enums import Among
from lmfe_heal.parsers.json_schema.logic.formulas import Either, Formula, both, closes, shapes_in, solve
from lmfe_heal.parsers.json_schema.logic.key_regions import regions, unused_keys
from lmfe_heal.parsers.json_schema.logic.objects import ObjectShape, having, lacking
from lmfe_heal.parsers.json_schema.logic.values import ARRAY, NOTHING_WRITTEN, OBJECT, Written, kind_of
from lmfe_heal.parsers.json_schema.recognizer import JsonRecognizer
from lmfe_heal.parsers.json_schema.states.offers import Offer, Shaped, object_shapes
from lmfe_heal.parsers.regex import word_lists
from lmfe_heal.parsers.regex.schema_pattern import language_of

_NO_EMPTY_KEY = lacking([""])
_FREE_KEY = r"[\w$@#][\w$@#./+-]*(?: [\w$@#./+-]+)*"


class Arguments(Node):
    """`sequel` is the markup that follows the last of them."""

    may_be_empty = True

    def __init__(self, parser: JsonRecognizer, notation: Notation, sequel: str) -> None:
        self._parser, self._notation = parser, notation
        self._listing = notation.arguments._replace(closing=sequel)
        self.limits = parser.limits
        self.markers = _markers_of(notation)
        if _needs_json(parser.graph.root, OBJECT):
            raise SchemaError("arguments in this format can't have an empty name, nor be compared as a whole")

    def enter(self, then: Place, scope: Scope) -> Place:
        current_tables().clear_too(self._parser.tables)
        values = Values(self._parser, self._parser.graph, self._notation, _container)
        return _Object(values, values.graph.root, self._listing, is_outermost=True).enter(then, scope)

    def measure(self) -> Bound:
        return inf, 0


@shared_cache(16)
def _markers_of(notation: Notation) -> frozenset[str]:
    listings = [each for each in (notation.arguments, notation.objects, notation.arrays) if each]
    texts = [text for each in listings for part in (each[1:], *each.wrappings) for text in part[:3]]
    return frozenset().union(*[Markup(text).markers for text in texts if isinstance(text, str)])


@shared_cache(64)
def _after_a_member(listing: Listing) -> frozenset[int] | None:
    """At least the bytes that may come next within the object or the array, if the markup tells."""
    leads = [(listing.separator + each.before).lstrip()[:1] for each in listing.wrappings]
    if "" in leads or KEY in leads:
        return None
    return frozenset([*b" \t\r\n", *[text.encode()[0] for text in (*leads, listing.closing.strip()) if text]])


def _container(
    values: Values, constraint: Constraint, kind: int, example: Constraint = ALWAYS
) -> Node | None:
    listing = values.notation.objects if kind == OBJECT else values.notation.arrays
    # Only JSON's states know when to stop filling all the keys of a recursive schema.
    if listing is None or _needs_json(constraint, kind) or values.parser.style.require_all_keys:
        return None
    constraint &= ALWAYS if _needs_json(example, kind) else example
    return (_Object if kind == OBJECT else _Array)(values._replace(container=_container), constraint, listing)


def _needs_json(constraint: Constraint, kind: int) -> bool:
    """Places keep no text, so they can't compare values. And an empty key has no other spelling."""
    shapes = shapes_in(constraint.form(kind))
    return any(shape.compares_values or "" in getattr(shape, "required", ()) for shape in shapes)


class _Open(NamedTuple):
    """A state of an object or an array, under one alternative of its schema."""

    formula: Formula
    size: int = 0
    keys: frozenset[str] = frozenset()
    offer: Offer | None = None
    has_members: bool = False

    @property
    def written(self) -> Written:
        return Written(self.size, self.keys, ())


class _Container(Machine):
    first = None
    brackets: str

    def __init__(
        self, values: Values, constraint: Constraint, listing: Listing, *, is_outermost: bool = False
    ) -> None:
        self._values, self._constraint, self._listing = values, constraint, listing
        self._closing = Chain(note(adds=self.brackets[1]), filled("" if is_outermost else listing.closing))

    def options(self, state: _Open | None) -> Sequence[Node]:
        return list(self._options(state))

    def _options(self, state: _Open | None) -> Iterator[Node]:
        if state is None:
            opening = note(adds=self.brackets[0]), filled(self._listing.opening)
            yield Chain(*opening, one_of(map(Jump, self._alternatives())))
            return
        if members := list(self._next_members(state)):
            yield Chain(self._lead(state.has_members), one_of(members))
        if closes(state.formula, state.written):
            yield self._closing

    def ways_out(self, state: _Open | None) -> Sequence[Node]:
        if state is None:
            return self.options(None)
        if closes(state.formula, state.written):
            return [self._closing]
        # A plan's first member. If it is an object or an array it is fixed, as another might never end.
        position, value = self._plan(state)[0]
        example, key = Among([value]), position if isinstance(position, str) else None
        cases = self._cases(state, position)
        case, after = max(cases, key=lambda pair: (pair[0] & example).is_satisfiable())
        values = self._values._replace(container=partial(_container, example=example))
        wrapped = values.wrapped(case & of_kinds(kind_of(value)), self._listing, key)
        return [Chain(self._lead(state.has_members), Literal(key or ""), wrapped, self._jump(after))]

    def _member(self, state: _Open, key: str | None) -> Node:
        cases = self._cases(state, state.size if key is None else key)
        options = [
            Chain(self._values.wrapped(case, self._listing, key), self._jump(after)) for case, after in cases
        ]
        as_json = "" if key is None else f"{json.dumps(key, ensure_ascii=False)}: "
        return Chain(note(adds=", " * state.has_members + as_json), one_of(options))

    def _jump(self, state: _Open) -> Node:
        return Jump(state, _after_a_member(self._listing))

    def _lead(self, has_members: bool) -> Node:
        before, is_keyed, _ = self._listing.wrappings[0].before.partition(KEY)
        return filled(self._listing.separator * has_members + (before if is_keyed else ""))

    def _plan(self, state: _Open) -> list[tuple[Any, Any]]:
        solution = solve(state.formula, state.written)
        assert solution is not None
        return solution[1]()

    def _alternatives(self) -> Iterator[_Open]:
        raise NotImplementedError

    def _next_members(self, state: _Open) -> Iterator[Node]:
        raise NotImplementedError

    def _cases(self, state: _Open, position: Any) -> list[tuple[Constraint, _Open]]:
        """What the value of a member may satisfy, each with the state that it leads to."""
        raise NotImplementedError


class _Array(_Container):
    brackets = "[]"

    def _alternatives(self) -> Iterator[_Open]:
        return map(_Open, spread(self._constraint.form(ARRAY), ArrayShape()))

    def _next_members(self, state: _Open) -> Iterator[Node]:
        if self._cases(state, state.size):
            yield self._member(state, None)

    def _cases(self, state: _Open, position: Any) -> list[tuple[Constraint, _Open]]:
        cases = []
        for case, formula in branches(state.formula, position, state.written, False):
            size = state.size + 1
            if isinstance(formula, ArrayShape) and formula.most is None and not formula.counters:
                size = min(size, max(formula.least, len(formula.prefix)))  # Greater sizes are all alike.
            cases.append((case, _Open(formula, size, has_members=True)))
        return cases


class _Object(_Container):
    brackets = "{}"

    def _alternatives(self) -> Iterator[_Open]:
        form = self._constraint.form(OBJECT)
        for option in form.options if isinstance(form, Either) else (form,):
            offer = Offer(ObjectShape() if option is True else option)
            for formula in spread(both((option, _NO_EMPTY_KEY)), ObjectShape()):
                for key in offer.declared if self._values.parser.style.require_all_keys else ():
                    filled_in = both((formula, having(key)))
                    formula = filled_in if solve(filled_in, NOTHING_WRITTEN) else formula
                yield _Open(formula, offer=offer)

    def _shaped(self, state: _Open) -> Shaped:
        assert state.offer is not None
        return Shaped(state.formula, state.offer, state.written, self._values.parser.style)

    def _plan(self, state: _Open) -> list[tuple[Any, Any]]:
        shaped = self._shaped(state)
        order = {key: index for index, key in enumerate(shaped.offer.declared)}
        plan = super()._plan(state._replace(formula=shaped.offered))
        return sorted(plan, key=lambda member: order.get(member[0], len(order)))

    def _next_members(self, state: _Open) -> Iterator[Node]:
        shaped = self._shaped(state)
        names = dict.fromkeys(shaped.offer.declared)
        for shape in object_shapes(shaped.offered):
            names |= dict.fromkeys(shape.names)
        if any(shape.least or shape.somes for shape in object_shapes(shaped.offered)):
            names |= dict.fromkeys([key for key, _ in self._plan(state)])
        keys = [key for key in names if shaped.allows(key)]
        if keys:
            yield Switch({key: Later(partial(self._member, state, key)) for key in keys})
        yield from self._free_members(state, shaped, names)

    def _cases(self, state: _Open, position: Any) -> list[tuple[Constraint, _Open]]:
        formula = self._shaped(state).taking(position, state.formula)
        return [
            (case, _Open(rest, state.size + 1, state.keys | {position}, state.offer, True))
            for case, rest in branches(formula, position, state.written, False)
        ]

    def _free_members(self, state: _Open, shaped: Shaped, names: dict[str, None]) -> Iterator[Node]:
        """Those with keys of the model's own. They count for nothing, as one may repeat another."""
        shape = shaped.offered
        if not isinstance(shape, ObjectShape) or shape.is_closed():
            return
        if self._listing.repeats_key or not shape.is_roomy():
            return
        for region in regions(shape.patterns):
            key = next(unused_keys(region, names, state.written), None)
            if key is None or not shaped.allows(key):
                continue
            keys = region & language_of(_FREE_KEY) & ~word_lists.one_of([*names, *state.keys])
            if not keys.is_empty():
                opening = note(Role.RAW_STRING, ', "' if state.has_members else '"')
                value = self._values.wrapped(shape.value(key), self._listing, key)
                yield Chain(
                    opening, Text(keys), note(adds='": '), value, self._jump(state._replace(has_members=True))
                )
