"""The states of one terminal. They read characters, and end in a context for the next terminal."""

from __future__ import annotations

from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

from lmfe_heal.parsers.grammar.lexing import guards
from lmfe_heal.parsers.grammar.lexing.alphabet import partition
from lmfe_heal.parsers.grammar.lexing.guards import ALWAYS, NEVER, Guard
from lmfe_heal.parsers.grammar.lexing.programs import MATCH, History, Program
from lmfe_heal.parsers.regex import charset
from lmfe_heal.parsers.regex.charset import CharSet
from lmfe_heal.parsers.regex.language import Language
from lmfe_heal.parsers.regex.limits import metered, spend
from lmfe_heal.parsers.regex.sharing import interned, remember
from lmfe_heal.parsers.regex.short_words import short_words


class Context(NamedTuple):
    """What the text so far means for the next terminal."""

    guard: Guard = ALWAYS
    history: History | None = None
    """Only in a grammar where a terminal looks behind its own start."""
    indent: int | None = None
    """Just after an indenter's newline: the width of the new line's indentation."""


OPEN = Context()
_ONLY_OPEN = frozenset([OPEN])


class TerminalState:
    __slots__ = ("__weakref__", "_moves", "_outcomes", "_shortest", "ends", "sets")

    def __init__(self, sets: Iterable[CharSet], ends: tuple[Context, ...]) -> None:
        self.sets = frozenset(sets)
        """Characters that are in the same of these lead to the same state, and any other to none."""
        self.ends = ends
        """The contexts in which it may end here."""
        self._moves: dict[int, TerminalState | None] = {}
        self._outcomes: frozenset[Context] | None = None
        self._shortest: dict[Context, str] | None = None

    def _after(self, code: int) -> TerminalState | None:
        return None

    def after(self, code: int) -> TerminalState | None:
        moves = self._moves
        if code not in moves:
            following = self._after(code)
            if not moves:
                remember(self)
            moves[code] = following
        return moves[code]

    def forget(self) -> None:
        self._moves = {}

    def moves(self) -> list[tuple[int, TerminalState]]:
        return [(code, state) for code in partition(self.sets).codes if (state := self.after(code))]

    def first_bytes(self) -> int:
        """As bits, at least those that it may read next."""
        classes, found = partition(self.sets), 0
        for code, bits in zip(classes.codes, classes.first_bytes, strict=True):
            found |= bits if self.after(code) else 0
        return found

    def outcomes(self) -> frozenset[Context]:
        """The contexts in which it can end, here or later."""
        if self._outcomes is None:
            _find_outcomes(self)
            assert self._outcomes is not None
        return self._outcomes

    def shortest(self) -> dict[Context, str]:
        """A shortest text to each outcome, the nearest first."""
        if self._shortest is None:
            found: dict[Context, str] = {}
            pending, seen, count = [(self, "")], {self}, len(self.outcomes())
            for state, text in pending:
                spend(1)
                for end in state.ends:
                    found.setdefault(end, text)
                if len(found) >= count:
                    break
                for code, following in state.moves():
                    if following not in seen:
                        seen.add(following)
                        pending.append((following, text + chr(code)))
            self._shortest = found
        return self._shortest


@metered
def _find_outcomes(start: TerminalState) -> None:
    """Settles every state that can be reached, since text will come to most of them."""
    sources: dict[TerminalState, list[TerminalState]] = {start: []}
    found: dict[TerminalState, frozenset[Context]] = {}
    pending = [start]
    for state in pending:
        spend(1)
        if state._outcomes is not None:
            found[state] = state._outcomes
            continue
        found[state] = frozenset(state.ends)
        for following in {following for _, following in state.moves()}:
            if following not in sources:
                pending.append(following)
            sources.setdefault(following, []).append(state)
    changed = dict.fromkeys(pending)
    while changed:
        state, _ = changed.popitem()
        outcomes = found[state]
        spend(len(outcomes) / 100)
        for source in sources[state]:
            if not outcomes <= (known := found[source]):
                found[source] = outcomes if known <= outcomes else known | outcomes
                changed[source] = None
    for state, outcomes in found.items():
        state._outcomes = outcomes


class _Matching(TerminalState):
    """Ends just where `re.match` would: a thread's match counts if no earlier thread comes to one."""

    __slots__ = ("_history", "_program", "_threads")

    def __init__(self, threads: tuple[tuple[int, Guard], ...], program: Program, history: History) -> None:
        self._program, self._history = program, history
        self._threads: list[tuple[CharSet, int, Guard]] = []
        sets, unmatched, end = set[CharSet](), list[Guard](), list[Guard]()
        for index, (at, guard) in enumerate(threads):
            if at == MATCH:
                earlier = guards.any_of(*[program.succeeds(*thread, history) for thread in threads[:index]])
                end.append(guards.all_of(guard, guards.negation(earlier)))
                unmatched.append(guards.negation(guard))
                continue
            guard = guards.all_of(guard, *unmatched) if unmatched else guard
            chars, then = program.reads(at)
            self._threads.append((chars, then, guard))
            sets.update((chars,), history.watched, guards.sets_of(guard))
        guard = guards.any_of(*end)
        super().__init__(sets, () if guard == NEVER else (Context(guard),))

    def _after(self, code: int) -> TerminalState | None:
        moved = [(then, guards.after(guard, code)) for chars, then, guard in self._threads if code in chars]
        history = self._history.after(code)
        threads = self._program.threads(moved, history) if moved else []
        if (MATCH, ALWAYS) in threads:
            del threads[threads.index((MATCH, ALWAYS)) + 1 :]
        return interned(_Matching, tuple(threads), self._program, history) if threads else None


def matching(program: Program, history: History | None = None) -> TerminalState:
    """The start of a match that is not empty."""
    history = history or program.history
    threads = [thread for thread in program.threads([(program.start, ALWAYS)], history) if thread[0] != MATCH]
    return interned(_Matching, tuple(threads), program, history)


class Extent(Enum):
    """Which of its words a terminal takes, if the text starts with several."""

    ANY = "any"
    GREEDY = "greedy"
    """It reads on for as long as it can, and never goes back, as in llguidance."""
    SHORTEST = "shortest"


class _Regular(TerminalState):
    __slots__ = ("_extent", "_onward")

    def __init__(self, language: Language, extent: Extent, is_start: bool) -> None:
        self._extent = extent
        is_word = language.accepts_empty
        self._onward = [] if is_word and extent is Extent.SHORTEST else language.live_moves()
        sets, end = [chars for chars, _ in self._onward], OPEN
        if extent is Extent.GREEDY and sets:
            end = Context(guards.Next(charset.union(sets), negated=True))
        super().__init__(sets, (end,) if is_word and not is_start else ())
        if extent is not Extent.GREEDY:  # No need to explore what may be a huge automaton.
            self._outcomes = _ONLY_OPEN if self._onward or self.ends else frozenset()

    def _after(self, code: int) -> TerminalState | None:
        for chars, rest in self._onward:
            if code in chars:
                return interned(_Regular, rest, self._extent, False)
        return None

    def first_bytes(self) -> int:
        found = 0
        for bits in partition(self.sets).first_bytes:
            found |= bits
        return found

    def shortest(self) -> dict[Context, str]:
        if self._shortest is None and self._extent is not Extent.GREEDY and self._onward and not self.ends:
            words = [
                chr(code) + next(short_words(rest, 0, None))
                for code in partition(self.sets).codes
                for chars, rest in self._onward
                if code in chars
            ]
            self._shortest = {OPEN: min(words, key=len)}
        return super().shortest()


def regular(language: Language, extent: Extent) -> TerminalState:
    """The start of a word that is not empty."""
    return interned(_Regular, language, extent, True)


class _Guarded(TerminalState):
    __slots__ = ("_fence", "_guard", "_history", "_inner")

    def __init__(self, inner: TerminalState, guard: Guard, fence: Guard, history: History | None) -> None:
        self._inner, self._guard, self._fence, self._history = inner, guard, fence, history
        ends = [Context(guards.all_of(end.guard, guard, fence), history) for end in inner.ends]
        sets = inner.sets and inner.sets.union(guards.sets_of(guard), history.watched if history else ())
        super().__init__(sets, tuple([end for end in ends if end.guard != NEVER]))

    def _after(self, code: int) -> TerminalState | None:
        inner = self._inner.after(code)
        if inner is None or (guard := guards.after(self._guard, code)) == NEVER:
            return None
        return guarded(inner, guard, self._fence, self._history and self._history.after(code))


def guarded(inner: TerminalState, guard: Guard, fence: Guard, history: History | None) -> TerminalState:
    """`guard` must hold from here, and `fence` from the terminal's end."""
    if guard == ALWAYS and fence == ALWAYS and history is None:
        return inner
    return interned(_Guarded, inner, guard, fence, history)


ENDED = TerminalState((), (OPEN,))
"""What reads nothing, and ends."""
