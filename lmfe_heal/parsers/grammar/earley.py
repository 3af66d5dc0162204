"""Earley's recognizer, with sets of items as the bits of an int, and equal columns as one object.

A column keeps only what the rest of the text can depend on. So the tenth statement of a block, and the
thousandth, come to the same columns, for which the masks are known.
"""

from __future__ import annotations

from typing import Any
from weakref import WeakValueDictionary

from lmfe_heal.parsers.grammar.memo import Memo
from lmfe_heal.parsers.grammar.rules import TOP, Grammar, members
from lmfe_heal.parsers.metering import charge, check_alternatives, check_time

Entries = dict["Column | None", int]
"""Items by the column at which their rule began. That is None for the top rule."""

_LONGEST_TAIL = 8


class Column:
    """An Earley set. The items in `entries` began earlier, and those in `predicted` begin here."""

    __slots__ = ("__weakref__", "awaited", "entries", "expected", "notes", "origins", "predicted")

    def __init__(self, entries: Entries, awaited: int, predicted: int, expected: int) -> None:
        self.entries = entries
        self.awaited = awaited
        """The symbols that its entries wait for."""
        self.predicted = predicted
        self.expected = expected
        """The terminals that may come next."""
        self.origins: dict[int, Column | None] = {}
        """What stands for it as an origin, by the items that matter there. None is for itself."""
        self.notes: dict[Any, Any] = {}
        """For `endings`."""


class Earley(Memo):
    """The items of a rule have consecutive numbers, so a shift by one bit moves their dots."""

    def __init__(self, grammar: Grammar) -> None:
        super().__init__()
        count = grammar.symbol_count
        self.heads: list[int] = []
        self.next_symbols: list[int | None] = []
        self.first_items: dict[int, list[int]] = {}
        """By symbol, the first item of each of its rules."""
        self.waiting = [0] * count
        """By symbol, the items with the dot before it."""
        self.nullable = grammar.deriving(())
        self._finished = self._before_nullable = self._top_finished = self._nonterminals = 0
        for head, body in grammar.rules:
            check_time()
            self.first_items.setdefault(head, []).append(len(self.heads))
            for item, symbol in enumerate(body, len(self.heads)):
                self.waiting[symbol] |= 1 << item
            self.heads += [head] * (len(body) + 1)
            self.next_symbols += (*body, None)
            if head == TOP:
                self._top_finished |= 1 << len(self.heads) - 1
            else:
                self._finished |= 1 << len(self.heads) - 1
            self._nonterminals |= 1 << head
        for symbol in self.nullable:
            self._before_nullable |= self.waiting[symbol]
        self._item_size = len(self.heads) // 4
        self._starts, self._predictions, self._awaited = self.table(), self.table(), self.table()
        self._moved, self._climbs = self.table(), self.table()
        self._columns: WeakValueDictionary[Any, Column] = WeakValueDictionary()

    def first(self) -> Column:
        return self.column({None: self._past_nullable(1 << self.first_items[TOP][0])})

    def accepts(self, column: Column) -> bool:
        return bool(column.entries.get(None, 0) & self._top_finished)

    def column(self, entries: Entries) -> Column:
        key = frozenset(entries.items())
        column = self._columns.get(key)
        if column is None:
            check_alternatives(len(entries))
            charge(400 + len(entries) * (150 + self._item_size))
            awaited = 0
            for items in entries.values():
                awaited |= self._awaited.get(items) or self._find_awaited(items)
            predicted, expected = self._predictions.get(awaited) or self._predict(awaited)
            column = self._columns[key] = Column(entries, awaited, predicted, expected)
        return column

    def merged(self, first: Column, second: Column) -> Column:
        entries = dict(first.entries)
        for origin, items in second.entries.items():
            entries[origin] = entries.get(origin, 0) | items
        return self.column(entries)

    def scan(self, column: Column, terminals: int) -> Column:
        """The column after a text that is each of these terminals."""
        entries: Entries = {}
        pending, seen = [(column, terminals)], dict[Column, int]()
        for at, symbols in pending:
            check_time()
            begun, moving, needed = self._climbs.get((at.predicted, symbols)) or self._climb(at, symbols)
            if begun:
                if needed not in at.origins:
                    start = self._as_origin(at, needed)
                    at.origins[needed] = None if start is at else start
                start = at.origins[needed] or at
                entries[start] = entries.get(start, 0) | begun
            for origin, items in at.entries.items():
                if items := items & moving:
                    unfinished, completed = self._moved.get(items) or self._move(items)
                    if unfinished:
                        entries[origin] = entries.get(origin, 0) | unfinished
                    if origin is not None and (completed := completed & ~seen.get(origin, 0)):
                        seen[origin] = seen.get(origin, 0) | completed
                        pending.append((origin, completed))
        return self.column(entries)

    def _as_origin(self, column: Column, needed: int) -> Column:
        """The column as far as it matters to the rules that begin there."""
        entries = {origin: items & needed for origin, items in column.entries.items() if items & needed}
        column = column if entries == column.entries else self.column(entries)
        # In right recursion an origin only hands on to one like itself, which can then stand in for it.
        twin = None
        for symbol in members(column.awaited):
            found = self._handed_to(column, 1 << symbol)
            if found is None or (twin is not None and found is not twin):
                return column
            twin = found
        return twin or column

    def _handed_to(self, column: Column, symbol: int) -> Column | None:
        """An earlier column that waits for the same, if completing a symbol there comes to the same."""
        own, moving, _ = self._climbs.get((column.predicted, symbol)) or self._climb(column, symbol)
        at, passing = column, moving
        for _ in range(_LONGEST_TAIL):
            moved = [(origin, items & passing) for origin, items in at.entries.items() if items & passing]
            if len(moved) != 1:
                break
            origin, items = moved[0]
            unfinished, symbols = self._moved.get(items) or self._move(items)
            if unfinished or origin is None:
                break
            at = origin
            begun, passing, _ = self._climbs.get((at.predicted, symbols)) or self._climb(at, symbols)
            if at.awaited == column.awaited:
                differs = begun & ~own or any(items & (passing ^ moving) for items in at.entries.values())
                return None if differs else at
            if begun:
                break
        return None

    def _past_nullable(self, items: int) -> int:
        fresh = items
        while fresh := (fresh & self._before_nullable) << 1 & ~items:
            items |= fresh
        return items

    def _heads_of(self, items: int) -> int:
        return sum({1 << self.heads[item] for item in members(items)})

    def _waiting_for(self, symbols: int) -> int:
        return sum([self.waiting[symbol] for symbol in members(symbols)])

    def _find_awaited(self, items: int) -> int:
        symbols = {self.next_symbols[item] for item in members(items)}
        awaited = sum([1 << symbol for symbol in symbols if symbol is not None])
        return self.keep(self._awaited, items, awaited, self._item_size)

    def _move(self, items: int) -> tuple[int, int]:
        """Moves the dots. Gives the items that go on, and the heads of the others."""
        moved = self._past_nullable(items << 1)
        result = moved & ~self._finished, self._heads_of(moved & self._finished)
        return self.keep(self._moved, items, result, self._item_size)

    def _predict(self, awaited: int) -> tuple[int, int]:
        predicted, symbols, fresh = 0, awaited, awaited
        while fresh:
            found = 0
            for symbol in members(fresh & self._nonterminals):
                check_time()
                items, first_symbols = self._starts.get(symbol) or self._start(symbol)
                predicted, found = predicted | items, found | first_symbols
            fresh, symbols = found & ~symbols, symbols | found
        return self.keep(
            self._predictions, awaited, (predicted, symbols & ~self._nonterminals), self._item_size
        )

    def _start(self, symbol: int) -> tuple[int, int]:
        items = self._past_nullable(sum([1 << item for item in self.first_items[symbol]])) & ~self._finished
        return self.keep(self._starts, symbol, (items, self._find_awaited(items)), self._item_size)

    def _climb(self, column: Column, given: int) -> tuple[int, int, int]:
        """Completes the predicted rules that these symbols finish, and so on upwards. Gives the predicted
        items that go on, the items whose dot moves, and those that wait for what has begun."""
        predicted, begun, moving, symbols, fresh = column.predicted, 0, 0, given, given
        while fresh:
            check_time()
            moving |= (waiting := self._waiting_for(fresh))
            unfinished, completed = self._moved.get(predicted & waiting) or self._move(predicted & waiting)
            begun, fresh, symbols = begun | unfinished, completed & ~symbols, symbols | completed
        needed, symbols = 0, self._heads_of(begun)
        fresh = symbols
        while fresh:
            check_time()
            needed |= (waiting := self._waiting_for(fresh))
            fresh = self._heads_of(predicted & waiting) & ~symbols
            symbols |= fresh
        return self.keep(self._climbs, (predicted, given), (begun, moving, needed), 2 * self._item_size)
