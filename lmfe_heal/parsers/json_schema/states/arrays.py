"""An open array. Each of these is also the slot of its next item."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Any, TypeGuard

from lmfe_heal.parsers.engine.protocol import MAX_ENDING, Completion, Move, ending, ending_too_long
from lmfe_heal.parsers.engine.trial import tried
from lmfe_heal.parsers.json_schema.logic.arrays import ArrayShape
from lmfe_heal.parsers.json_schema.logic.branches import spread
from lmfe_heal.parsers.json_schema.logic.constraints import NEVER
from lmfe_heal.parsers.json_schema.logic.formulas import Formula, closes, shapes_in
from lmfe_heal.parsers.json_schema.logic.values import ARRAY, NOTHING_WRITTEN, Value, Written, strings_in
from lmfe_heal.parsers.json_schema.states.gaps import gap
from lmfe_heal.parsers.json_schema.states.scalar_sets import is_set, scalar_set
from lmfe_heal.parsers.json_schema.states.shortest import shortest
from lmfe_heal.parsers.json_schema.states.slots import Slot, Watch, opened
from lmfe_heal.parsers.json_schema.states.taken_items import TakenItems
from lmfe_heal.parsers.json_schema.states.threads import Cases, Thread, merged, watch_for

_BLANK = ArrayShape()


def first_of_array(slot: Slot) -> Move:
    threads = []
    for index, constraint in enumerate(slot.wanted):
        alternatives = constraint.derived.get(first_of_array)
        if alternatives is None:
            alternatives = constraint.derived[first_of_array] = spread(constraint.form(ARRAY), _BLANK)
        if len(slot.wanted) == len(alternatives) == 1 and slot.watch is None:
            if _is_plain(alternatives[0]):
                return _PlainArray(alternatives[0], 1, 0, slot).start()
            if move := scalar_set(alternatives[0], slot):
                return move
        threads += [Thread(1 << index, formula) for formula in alternatives]
    threads = merged(threads)
    watch = watch_for(threads, slot.watch)
    if watch is not None and not all(_treats_items_alike(thread.formula) for thread in threads):
        watch = Watch(is_any=True)
    shape, style = threads[0].formula, slot.style.current()
    if len(threads) == 1 and is_set(shape) and style.has_free_keys:
        return _AnyArray(threads, NOTHING_WRITTEN, watch, slot, TakenItems(shape.rest)).start()
    return _array(threads, NOTHING_WRITTEN, watch, slot)


def _is_plain(formula: Formula) -> TypeGuard[ArrayShape]:
    return isinstance(formula, ArrayShape) and not formula.counters and not formula.compares_values


def _has_most(formula: Formula) -> bool:
    return any(isinstance(shape, ArrayShape) and shape.most is not None for shape in shapes_in(formula))


def _treats_items_alike(formula: Formula) -> bool:
    """If not, a string that equals no earlier one may still use up what a later item needs."""
    if isinstance(formula, ArrayShape) and not formula.prefix and not formula.counters:
        return True
    return not any(isinstance(shape, ArrayShape) and shape.unique for shape in shapes_in(formula))


def _array(threads: list[Thread], written: Written, watch: Watch | None, outer: Slot) -> Move:
    outcome, formula, _ = threads[0]
    if len(threads) == 1 and outer.watch is None and _is_plain(formula):
        return _PlainArray(formula, outcome, written.size, outer).start()
    return _AnyArray(threads, written, watch, outer).start()


class _Array(Slot):
    __slots__ = ()

    outer: Slot

    def describe(self, inner: str | None) -> str:
        # Items that are alike share their frame, so no index is known.
        return f"[*]{inner or ''}"


class _PlainArray(_Array):
    """One shape that only counts its items, as nearly all do."""

    __slots__ = ("_outcome", "_shape", "_size", "_stays", "signature")

    is_lasting = True

    def __init__(self, shape: ArrayShape, outcome: int, size: int, outer: Slot) -> None:
        self._shape = shape
        self._outcome = outcome
        self._size = size
        self.outer = outer
        self.style = style = outer.style.current()
        self.watch = None
        closer = "]" if size >= shape.least else ""
        is_full = style.max_array_length and closer and shape.most is None and style.ends_array_at(size)
        item = NEVER if is_full else shape.item(size)
        self.wanted = (item,)
        self.gap = gap("," if size else "", self.kinds(), closer, style.max_whitespace)
        is_counting = shape.most is not None or style.max_array_length is not None or style.is_lenient
        is_steady = not is_counting and size >= max(shape.least, len(shape.prefix))
        self._stays = is_steady and size > 0
        self.signature = (item, style, self.gap, outcome) if is_steady and item.is_long_lived else None

    def after(self, label: Any) -> Move:
        return ending(self._outcome) if label == "]" else super().after(label)

    def finish(self, outcome: int, value: Value) -> Move:
        following = (
            self if self._stays else _PlainArray(self._shape, self._outcome, self._size + 1, self.outer)
        )
        return following.start()

    def restyled(self) -> Move:
        return _PlainArray(self._shape, self._outcome, self._size, self.outer).start()

    def alternatives(self) -> Iterator[tuple[Formula, Written]]:
        yield self._shape, Written(self._size, frozenset(), ())

    def complete_gap(self, exits: dict[Hashable, bytes]) -> Completion:
        more, item = self._shape.least - self._size - 1, shortest(self.wanted[0])
        label, rest = opened(item)
        is_repeated = more > 0 and self._size >= len(self._shape.prefix) and label in exits
        if not is_repeated or not tried(ending(label, self), rest + b","):
            return super().complete_gap(exits)
        if more * (len(item) + 1) > MAX_ENDING:
            raise ending_too_long()
        # All at once, which saves making the frames on the way.
        return exits[label] + rest + (b"," + item) * more + b"]", ending(self._outcome)

    def likeness(self) -> Hashable:
        shape, size = self._shape, self._size
        if self._stays or size < len(shape.prefix) or not self.style.is_simple:
            return None
        return shape, self._outcome, self.gap, max(0, min(shape.least - size, 2))


class _AnyArray(_Array):
    __slots__ = ("_cases", "_outcome", "_threads", "_written", "taken")

    def __init__(
        self,
        threads: list[Thread],
        written: Written,
        watch: Watch | None,
        outer: Slot,
        taken: TakenItems | None = None,
    ) -> None:
        self.taken = taken
        self._threads = threads
        self._written = written
        going_on = threads
        if outer.style.current().ends_array_at(written.size):
            going_on = [t for t in threads if _has_most(t.formula) or not closes(t.formula, written)]
        self._cases = Cases(going_on, written.size, written, watch is not None)
        self._outcome = 0
        for thread in threads:
            self._outcome |= thread.outcome if closes(thread.formula, written) else 0
        self.outer = outer
        self.style = style = outer.style.current()
        self.watch = watch
        self.wanted = self._cases.wanted
        closer = "]" if self._outcome else ""
        self.gap = gap("," if written.size else "", self.kinds(), closer, style.max_whitespace)

    def after(self, label: Any) -> Move:
        if label == "]":
            return ending(self.outer.label_for(self._outcome, tuple([i for _, i in self._written.members])))
        return super().after(label)

    def finish(self, outcome: int, value: Value) -> Move:
        watch = self.watch and self.watch.plus(strings_in(value))
        written = self._written.plus(self._written.size, value)
        threads = self._cases.survivors(outcome, written, self.outer)
        if self.taken is None or threads != self._threads or not self.style.current().has_free_keys:
            return _array(threads, written, watch, self.outer)
        taken = self.taken.plus(value)
        written.as_constraint = taken.unlike_known
        return _AnyArray(threads, written, watch, self.outer, taken).start()

    def restyled(self) -> Move:
        written, taken = self._written, self.taken
        if not self.style.current().has_free_keys:
            written, taken = Written(written.size, written.keys, written.members), None
        return _AnyArray(self._threads, written, self.watch, self.outer, taken).start()

    def alternatives(self) -> Iterator[tuple[Formula, Written]]:
        return ((thread.formula, self._written) for thread in self._threads)
