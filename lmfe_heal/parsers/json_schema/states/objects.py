"""An open object under any alternatives and options."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from itertools import chain, filterfalse, islice
from typing import Any

from lmfe_heal.lazy import cached_property
from lmfe_heal.parsers.engine.protocol import Move, ending
from lmfe_heal.parsers.engine.tables import current_tables
from lmfe_heal.parsers.json_schema.logic.branches import spread
from lmfe_heal.parsers.json_schema.logic.constraints import Constraint
from lmfe_heal.parsers.json_schema.logic.formulas import Either, Formula, closes
from lmfe_heal.parsers.json_schema.logic.key_regions import regions, unused_keys
from lmfe_heal.parsers.json_schema.logic.objects import ObjectShape
from lmfe_heal.parsers.json_schema.logic.values import NOTHING_WRITTEN, OBJECT, STRING, Value, Written
from lmfe_heal.parsers.json_schema.states.filling import Remainder
from lmfe_heal.parsers.json_schema.states.gaps import gap
from lmfe_heal.parsers.json_schema.states.kept_text import MEMBER
from lmfe_heal.parsers.json_schema.states.keys import Keys, ObjectFrame, open_keys, outside
from lmfe_heal.parsers.json_schema.states.menus import Menu
from lmfe_heal.parsers.json_schema.states.offers import Offer, Shaped, object_shapes
from lmfe_heal.parsers.json_schema.states.open_objects import OpenObject
from lmfe_heal.parsers.json_schema.states.plain_objects import PlainObject
from lmfe_heal.parsers.json_schema.states.shortest import needs_search
from lmfe_heal.parsers.json_schema.states.slots import Slot, Watch, path_to
from lmfe_heal.parsers.json_schema.states.spelling import sorted_utf8, spare_words, split_words
from lmfe_heal.parsers.json_schema.states.style import Style
from lmfe_heal.parsers.json_schema.states.threads import Cases, Thread, merged, watch_for
from lmfe_heal.parsers.metering import charge, check_time
from lmfe_heal.parsers.regex.language import ANY

_BLANK = ObjectShape()
_BLANK_OFFER = Offer(_BLANK)


def first_of_object(slot: Slot) -> Move:
    if len(slot.wanted) == 1:
        threads = _threads(slot.wanted[0])
    else:
        each = enumerate(map(_threads, slot.wanted))
        threads = merged([thread._replace(outcome=1 << index) for index, own in each for thread in own])
    return (
        _object(threads, NOTHING_WRITTEN, slot)
        or _AnyObject(threads, NOTHING_WRITTEN, watch_for(threads, slot.watch), slot).start()
    )


def _threads(constraint: Constraint) -> list[Thread]:
    threads: list[Thread] | None = constraint.derived.get(_threads)
    if threads is None:
        form = constraint.form(OBJECT)
        threads = []
        for option in form.options if isinstance(form, Either) else (form,):
            offer = _BLANK_OFFER if option is True else Offer(option)
            threads += [Thread(1, formula, offer) for formula in spread(option, _BLANK)]
        constraint.derived[_threads] = threads
    return threads


def _object(threads: list[Thread], written: Written, outer: Slot) -> Move | None:
    """Hands over to the short path, if it applies."""
    style = outer.style.current()
    if len(threads) > 1 or outer.watch is not None or not style.is_simple:
        return None
    outcome, formula, offer = threads[0]
    menu = _menu(formula, offer, style, written)
    if menu is None:
        return None
    shape, keys = menu.shape, [key.encode() for key in written.keys]
    if menu.takes_any_key and all([name[-1:].isalnum() for name in chain(shape.names, written.keys)]):
        used = (tuple(sorted(keys)),) if keys else ()
        return OpenObject(menu, outcome, len(keys), len(shape.required - written.keys), used, b"").start()
    frame = PlainObject(menu, outcome)
    for key in keys:
        frame = PlainObject(menu, outcome, frame, key)
    return frame.start()


def _menu(formula: Formula, offer: Offer, style: Style, written: Written) -> Menu | None:
    if not isinstance(formula, ObjectShape) or not formula.is_roomy():
        return None
    key = (formula, style)
    if key not in offer.menus:
        if not style.undeclared_keys and offer.no_invention is not None:
            formula = formula.merge(offer.no_invention)
            if formula.plan(NOTHING_WRITTEN) is None:
                return None
        if written.size:
            return Menu(
                formula, style
            )  # The shape may have been made for this one object, so nothing is kept.
        offer.menus[key] = Menu(formula, style)
    menu: Menu = offer.menus[key]
    return menu


class _AnyObject(ObjectFrame):
    def __init__(self, threads: list[Thread], written: Written, watch: Watch | None, outer: Slot) -> None:
        self.threads = threads
        self.written = written
        self.watch = watch
        self.outer = outer
        self.style = style = outer.style.current()
        self._shaped: list[Shaped] = [offer.shaped(formula, written, style) for _, formula, offer in threads]
        self._first_to_fill = self._keys_to_fill() if style.require_all_keys else {}
        self._outcome = 0
        for outcome, formula, offer in threads:
            if offer not in self._first_to_fill and closes(formula, written):
                self._outcome |= outcome
        # A prefill's keys are read whole, so the list of all that might come is seldom needed.
        kinds = STRING if (style.is_lenient and self._surely_goes_on()) or self._next_keys.any() else 0
        self.gap = gap("," if written.size else "", kinds, "}" if self._outcome else "", style.max_whitespace)

    def _keys_to_fill(self) -> dict[Offer, int]:
        """For each alternative that still has a key to fill, the index of its first among the declared."""
        first: dict[Offer, int] = {}
        for shaped in self._shaped:
            declared = shaped.offer.declared[: first.get(shaped.offer)]
            for key in filterfalse(self.written.keys.__contains__, declared):
                if shaped.must_fill(key, self.outer):
                    first[shaped.offer] = declared.index(key)
                    break
        return first

    def _allows(self, shaped: Shaped, key: str) -> bool:
        last = self._first_to_fill.get(shaped.offer) if self.style.declared_order else None
        return (last is None or key in shaped.offer.declared[: last + 1]) and shaped.allows(key)

    def _is_allowed(self, key: str) -> bool:
        return any(self._allows(shaped, key) for shaped in self._shaped)

    @cached_property
    def _allowed_names(self) -> set[str]:
        refused = set(self._names)
        for shaped in self._shaped:
            check_time()
            last = self._first_to_fill.get(shaped.offer) if self.style.declared_order else None
            names = refused if last is None else set(shaped.offer.declared[: last + 1])
            refused -= shaped.allowed_among(names)
        return self._names.keys() - refused

    @cached_property
    def _shapes(self) -> list[ObjectShape]:
        return list(
            dict.fromkeys([shape for shaped in self._shaped for shape in object_shapes(shaped.offered)])
        )

    @cached_property
    def _names(self) -> dict[str, object]:
        names: dict[str, object] = {}
        for shaped in self._shaped:
            names.update(dict.fromkeys(shaped.offer.declared))
        for shape in self._shapes:
            names.update(shape.names)
        charge(80 * len(names))
        return names

    @cached_property
    def _next_keys(self) -> Keys:
        watch = self.watch or Watch()
        allowed = []
        for region in regions(tuple(dict.fromkeys([p for shape in self._shapes for p in shape.patterns]))):
            keys = unused_keys(region, self._names, self.written)
            key = next(keys, None)
            if key is not None and self._is_allowed(key):
                unwatched = () if watch.is_any else filterfalse(watch.holds, chain([key], keys))
                allowed.append((region, next(iter(unwatched), None)))
        open_regions = [region for region, _ in allowed]
        listed = () if ANY in open_regions else outside(open_regions, self._allowed_names)
        return Keys(*split_words(listed, self.style.is_lenient), open_keys(allowed, self._blocked))

    def _blocked(self) -> frozenset[str]:
        return self.written.keys | (self._names.keys() - self._allowed_names)

    def _surely_goes_on(self) -> bool:
        unused = filterfalse(self.written.keys.__contains__, self._shapes[0].names)
        spare = (key for region in regions(self._shapes[0].patterns) for key in spare_words(region))
        return any(map(self._is_allowed, chain(islice(unused, 1), spare)))

    def restyled(self) -> Move:
        return _AnyObject(self.threads, self.written, self.watch, self.outer).start()

    def after(self, label: Any) -> Move:
        if type(label) is str:
            if label == "}":
                return ending(self.outer.label_for(self._outcome, frozenset(self.written.members)))
            own = sorted_utf8({*self._names, *self.written.keys}) if self._next_keys.open else ()
            return self._next_keys.start((own, *(self.watch or Watch()).specials), self)
        key = label.decode()
        threads = [
            thread._replace(formula=shaped.taking(key, thread.formula))
            for thread, shaped in zip(self.threads, self._shaped, strict=True)
            if self._allows(shaped, key)
        ]
        return _Member(self, key, Cases(threads, key, self.written, self.watch is not None)).start()

    def label_of(self, text: bytes) -> Hashable:
        return text if self._is_allowed(text.decode()) else None

    def alternatives(self) -> Iterator[tuple[Formula, Written]]:
        return ((shaped.offered, self.written) for shaped in self._shaped)

    def remainder(self) -> Remainder | None:
        return self._remainder

    @cached_property
    def _remainder(self) -> Remainder | None:
        shape, written, style = self._shaped[0].offered, self.written, self.style
        if len(self.threads) > 1 or self.watch is not None or style.require_all_keys or style.is_lenient:
            return None
        if not isinstance(shape, ObjectShape) or needs_search(shape):
            return None
        missing = len(shape.required - written.keys)
        # In a fixed order, only the required keys are sure to be on offer still.
        if style.declared_order and (not missing or written.size + missing < shape.least):
            return None
        if style.declared_order and self._shaped[0].offer.declared != (shape.declared or ()):
            return None
        tables, key = current_tables(), (Menu, shape, style)
        menu: Menu = tables.others.get(key) or tables.keep(tables.others, key, Menu(shape, style))
        used = (sorted_utf8(written.keys),)
        return Remainder(menu.filling, used, written.size, missing, self.threads[0].outcome)

    def wanted_keys(self) -> Iterator[str]:
        yield from super().wanted_keys()
        yield from (offer.declared[index] for offer, index in self._first_to_fill.items())

    def describe(self, inner: str | None) -> str:
        return " (key)"


class _Member(Slot):
    __slots__ = ("_cases", "_key", "_object")

    horizon = MEMBER

    def __init__(self, owner: _AnyObject, key: str, cases: Cases) -> None:
        self._object = owner
        self._key = key
        self._cases = cases
        self.wanted = cases.wanted
        self.outer = owner.outer
        self.style = owner.style.current()
        self.watch = owner.watch
        self.gap = gap(":", self.kinds(), "", self.style.max_whitespace)

    def alternatives(self) -> Iterator[tuple[Formula, Written]]:
        return self._object.alternatives()

    def likeness(self) -> Hashable:
        owner = self._object.likeness()
        return owner and (owner, self.wanted, self._key in self._object._names and self._key)

    def describe(self, inner: str | None) -> str:
        return path_to(self._key) + (inner or "")

    def restyled(self) -> Move:
        return _Member(self._object, self._key, self._cases).start()

    def finish(self, outcome: int, value: Value) -> Move:
        owner = self._object
        written = owner.written.plus(self._key, value)
        threads = self._cases.survivors(outcome, written, owner.outer)
        return (
            _object(threads, written, owner.outer)
            or _AnyObject(threads, written, owner.watch, owner.outer).start()
        )
