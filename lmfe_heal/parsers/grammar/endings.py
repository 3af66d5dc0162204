"""Whether the text can be finished from a column and a context, and the cheapest way to do so.

Earley's columns alone have no dead ends. Guards add some: after `/a+/`, no `"a"` can be written. So rules
are run here on the keys of contexts, as on the states of a finite automaton.
"""

from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import count
from math import inf

from lmfe_heal.parsers.grammar.earley import Column, Earley
from lmfe_heal.parsers.grammar.lexicon import Lexicon
from lmfe_heal.parsers.grammar.lexing.states import OPEN, Context
from lmfe_heal.parsers.grammar.memo import Memo
from lmfe_heal.parsers.grammar.rules import TOP, members
from lmfe_heal.parsers.metering import charge, check_time

Plan = tuple[float, int | None]
"""The cost of some terminals, and the first of them."""

_Plans = dict[Context, Plan]
"""By the key that they lead to."""

_Point = tuple[Column | None, int, Context]
"""A symbol that began at a column has ended with a key."""

_NOTHING: Plan = 0, None


def _joined(first: Plan, second: Plan) -> Plan:
    return first[0] + second[0], second[1] if first[1] is None else first[1]


class Endings(Memo):
    def __init__(self, earley: Earley, lexicon: Lexicon) -> None:
        super().__init__()
        self._earley, self._lexicon = earley, lexicon
        self._derived, self._rests, self._safe = self.table(), self.table(), self.table()
        grammar = lexicon.grammar
        self._is_all_safe = lexicon.first is OPEN and all(
            lexicon.key(end) == OPEN for symbol in grammar.terminals for end in lexicon.outcomes(symbol, OPEN)
        )

    def is_safe(self, symbol: int, key: Context) -> bool:
        """Whether the text can be finished after this symbol and key, wherever the symbol stands."""
        if self._is_all_safe and key == OPEN:
            return True
        verdict: bool | None = self._safe.get((symbol, key))
        return self._find_safe((symbol, key)) if verdict is None else verdict

    def _find_safe(self, start: tuple[int, Context]) -> bool:
        """Takes all to be safe, and strikes out each that has a use with no safe way on."""
        earley = self._earley
        verdicts: dict[tuple[int, Context], bool] = {}
        uses: dict[tuple[int, Context], list[list[tuple[int, Context]]]] = {}
        askers: dict[tuple[int, Context], set[tuple[int, Context]]] = {start: set()}
        pending = [start]
        for pair in pending:
            symbol, key = pair
            if symbol == TOP or (known := self._safe.get(pair)) is not None:
                verdicts[pair] = self._lexicon.can_end(key) if symbol == TOP else bool(known)
                continue
            verdicts[pair], uses[pair] = True, []
            for item in members(earley.waiting[symbol]):
                check_time()
                uses[pair].append([(earley.heads[item], after) for after in self._rest(item + 1, key)])
                for onward in uses[pair][-1]:
                    if onward not in askers:
                        pending.append(onward)
                    askers.setdefault(onward, set()).add(pair)
        for pair in pending:
            check_time()
            if verdicts[pair] and not all(any(map(verdicts.get, ways)) for ways in uses.get(pair, ())):
                verdicts[pair] = False
                pending += askers[pair]
        for pair, verdict in verdicts.items():
            self.keep(self._safe, pair, verdict)
        return verdicts[start]

    def can_finish(self, column: Column, key: Context) -> bool:
        if self._is_all_safe and key == OPEN:
            return True
        pending = []
        for point, _ in self._from_column(column, key):
            if self.is_safe(*point[1:]):
                return True
            pending.append(point)
        seen = set(pending)
        while pending:
            origin, symbol, key = point = pending.pop()
            if self.is_safe(symbol, key):
                return True
            if origin is not None:
                if self._cheapest_known(point)[0] < inf:
                    return True
                fresh = [onward for onward, _ in self._from_point(origin, symbol, key) if onward not in seen]
                if fresh and len(seen) > 32:  # A long search is worth remembering.
                    return self._search([(each, _NOTHING) for each in seen])[0] < inf
                seen.update(fresh)
                pending += fresh
        return False

    def plan(self, column: Column, key: Context) -> Plan:
        """The cheapest way to finish. Its cost is infinite if there is none."""
        plan: Plan | None = column.notes.get(key)
        if plan is None:
            plan = column.notes[key] = self._search(list(self._from_column(column, key)))
        return plan

    def _cheapest_known(self, point: _Point) -> Plan:
        origin, symbol, key = point
        if origin is None:
            return _NOTHING if self._lexicon.can_end(key) else (inf, None)
        plan: Plan = origin.notes.get((symbol, key), (inf, None))
        return plan

    def _search(self, starts: list[tuple[_Point, Plan]]) -> Plan:
        """Dijkstra's. The points on the best path are noted in their columns, so the next search is short."""
        order = count()
        queue: list[tuple[float, int, _Point | None, _Point | None, Plan]] = []
        for start, plan in starts:
            heappush(queue, (plan[0], next(order), start, None, plan))
        reached: dict[_Point | None, tuple[_Point | None, Plan]] = {}
        while queue and None not in reached:
            check_time()
            cost, _, point, source, step = heappop(queue)
            if point in reached:
                continue
            reached[point] = source, step
            if point is None:
                break
            if (known := self._cheapest_known(point))[0] < inf:
                heappush(queue, (cost + known[0], -next(order), None, point, known))
            elif point[0] is not None:
                for onward, step in self._from_point(point[0], *point[1:]):
                    if onward not in reached:
                        heappush(queue, (cost + step[0], -next(order), onward, point, step))
        if None not in reached:
            return inf, None
        point, plan = reached[None]
        while point is not None:
            if point[0] is not None:
                charge(200)
                point[0].notes[point[1:]] = plan
            point, step = reached[point]
            plan = _joined(step, plan)
        return plan

    def _from_column(self, column: Column, key: Context) -> Iterator[tuple[_Point, Plan]]:
        for origin, items in column.entries.items():
            for item in members(items):
                for after, plan in self._rest(item, key).items():
                    yield (origin, self._earley.heads[item], after), plan

    def _from_point(self, column: Column, symbol: int, key: Context) -> Iterator[tuple[_Point, Plan]]:
        check_time()
        waiting = self._earley.waiting[symbol]
        for origin, items in (*column.entries.items(), (column, column.predicted)):
            for item in members(items & waiting):
                for after, plan in self._rest(item + 1, key).items():
                    yield (origin, self._earley.heads[item], after), plan

    def _rest(self, item: int, key: Context) -> _Plans:
        """The ways to write what follows an item's dot."""
        plans: _Plans | None = self._rests.get((item, key))
        if plans is None:
            plans = {key: _NOTHING}
            for symbol in self._symbols_from(item):
                plans = _extended(plans, {key: self._plans_of(symbol, key) for key in plans})
            self.keep(self._rests, (item, key), plans)
        return plans

    def _symbols_from(self, item: int) -> list[int]:
        symbols = self._earley.next_symbols
        return symbols[item : symbols.index(None, item)]  # type: ignore[return-value]

    def _plans_of(self, symbol: int, key: Context) -> _Plans:
        plans: _Plans | None = self._derived.get((symbol, key))
        if plans is not None:
            return plans
        if symbol in self._earley.first_items:
            return self._derive((symbol, key))
        plans = dict.fromkeys(self._lexicon.keys_after(symbol, key), (self._lexicon.cost(symbol), symbol))
        return self.keep(self._derived, (symbol, key), plans)

    def _derive(self, start: tuple[int, Context]) -> _Plans:
        """Improves the plans of each rule that is asked about until none changes."""
        first_items = self._earley.first_items
        found: dict[tuple[int, Context], _Plans] = {start: {}}
        askers: dict[tuple[int, Context], set[tuple[int, Context]]] = {start: set()}
        pending = dict.fromkeys([(item, start[1]) for item in first_items[start[0]]])
        while pending:
            check_time()
            (item, key), _ = pending.popitem()
            plans = {key: _NOTHING}
            for symbol in self._symbols_from(item):
                steps = {}
                for before in plans:
                    pair = symbol, before
                    if pair not in found and (symbol not in first_items or pair in self._derived):
                        steps[before] = self._plans_of(*pair)
                        continue
                    if pair not in found:
                        found[pair] = {}
                        pending.update(dict.fromkeys([(first, before) for first in first_items[symbol]]))
                    askers.setdefault(pair, set()).add((item, key))
                    steps[before] = found[pair]
                if not (plans := _extended(plans, steps)):
                    break
            pair = self._earley.heads[item], key
            for after, plan in plans.items():
                if after not in found[pair] or plan[0] < found[pair][after][0]:
                    found[pair][after] = plan
                    pending.update(dict.fromkeys(askers[pair]))
        for pair, plans in found.items():
            self.keep(self._derived, pair, plans)
        return found[start]


def _extended(plans: _Plans, steps: dict[Context, _Plans]) -> _Plans:
    longer: _Plans = {}
    for before, (cost, first) in plans.items():
        for after, (more, second) in steps[before].items():
            if after not in longer or cost + more < longer[after][0]:
                longer[after] = cost + more, second if first is None else first
    return longer
