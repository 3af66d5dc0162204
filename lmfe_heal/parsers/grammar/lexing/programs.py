"""A pattern as instructions whose threads keep the order in which `re` would try them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from lmfe_heal.errors import PatternError
from lmfe_heal.parsers.grammar.lexing import guards
from lmfe_heal.parsers.grammar.lexing.guards import ALWAYS, NEVER, Guard
from lmfe_heal.parsers.regex import charset, nodes
from lmfe_heal.parsers.regex.charset import CharSet
from lmfe_heal.parsers.regex.dialects import Dialect, chars_of
from lmfe_heal.parsers.regex.limits import metered, spend
from lmfe_heal.parsers.regex.nodes import Anchor, Atom, Choice, Look, Node, Repeat, Series

NO_MAXIMUM = 2**31 - 1
"""A count from here on stands for none, as Lark has no way to write `{m,}`."""

MATCH = 0
"""The instruction at which a pattern, or a lookahead in it, has matched."""

_CHAR, _FORK, _ROUND, _ROUND_END, _AHEAD, _BEHIND = range(1, 7)

_ANY = Atom((".",), False, nodes.DOTALL)
_NEWLINE = Atom((10,), False, 0)
_AT_START, _AT_END = Look(_ANY, True, True), Look(_ANY, False, True)


class History(NamedTuple):
    """As much of the last characters as lookbehinds ask about."""

    watched: frozenset[CharSet] = frozenset()
    depth: int = 0
    recent: tuple[frozenset[CharSet], ...] = ()
    """The watched sets that each is in, the last first."""

    def after(self, code: int) -> History:
        if not self.depth:
            return self
        last = frozenset([chars for chars in self.watched if code in chars])
        return History(self.watched, self.depth, (last, *self.recent)[: self.depth])

    def ends_with(self, word: tuple[CharSet, ...]) -> bool:
        pairs = zip(reversed(word), self.recent, strict=False)
        return len(word) <= len(self.recent) and all(chars in sets for chars, sets in pairs)

    def joined(self, other: History) -> History:
        return History(self.watched | other.watched, max(self.depth, other.depth))


class Program:
    """Raises `PatternError`."""

    @metered
    def __init__(self, node: Node, source: str) -> None:
        self.source = source
        self.history = History()
        self.is_endless = False
        """Whether it has a repeat with no maximum."""
        self.looks_around = False
        self.looks_outside = False
        """Whether a lookbehind may reach the text before the match."""
        self._code: list[Any] = [(MATCH,)]
        self.start = self._emit(node, MATCH, 0)

    def _add(self, *instruction: Any) -> int:
        spend(1)
        self._code.append(instruction)
        return len(self._code) - 1

    def _emit(self, node: Node, then: int, offset: int) -> int:
        """`offset` is the fewest characters that come before the node."""
        if isinstance(node, Atom):
            return self._add(_CHAR, chars_of(node, Dialect.PYTHON), then)
        if isinstance(node, Series):
            offset += _least(node)
            for item in reversed(node.items):
                offset -= _least(item)
                then = self._emit(item, then, offset)
            return then
        if isinstance(node, Choice):
            return self._add(_FORK, *[self._emit(option, then, offset) for option in node.options])
        if isinstance(node, Repeat):
            return self._emit_repeat(node, then, offset)
        if isinstance(node, Anchor):
            return self._emit(_as_lookaround(node), then, offset)
        self.looks_around = True
        if not node.behind:
            return self._add(_AHEAD, self._emit(node.body, MATCH, offset), node.negated, then)
        words = self._words(node.body)
        depth = max(map(len, words))
        self.history = self.history.joined(History(frozenset().union(*words), depth))
        self.looks_outside |= depth > offset
        return self._add(_BEHIND, words, node.negated, then)

    def _emit_repeat(self, node: Repeat, out: int, offset: int) -> int:
        then, is_endless = out, node.most >= NO_MAXIMUM
        self.is_endless |= is_endless
        for _ in range(1 if is_endless else node.most - node.least):
            fork = self._add()
            again = fork if is_endless else then
            if _least(node.body):
                body = self._emit(node.body, again, offset)
            else:  # `re` leaves a repeat after a round that read nothing.
                body = self._add(
                    _ROUND, fork, self._emit(node.body, self._add(_ROUND_END, fork, again, out), offset)
                )
            self._code[fork], then = (_FORK, body, out) if node.greedy else (_FORK, out, body), fork
        for _ in range(node.least):
            spend(1)
            then = self._emit(node.body, then, offset)
        return then

    def _words(self, node: Node) -> list[tuple[CharSet, ...]]:
        if isinstance(node, Atom):
            return [(chars_of(node, Dialect.PYTHON),)]
        if isinstance(node, Choice):
            return [word for option in node.options for word in self._words(option)]
        items: Iterable[Node]
        if isinstance(node, Series):
            items = node.items
        elif isinstance(node, Repeat) and node.least == node.most:
            items = (node.body for _ in range(node.least))
        else:
            reason = "a lookbehind must have a fixed length, and hold no anchor or other lookaround"
            raise PatternError(reason, pattern=self.source)
        words: list[tuple[CharSet, ...]] = [()]
        for item in items:
            endings = self._words(item)
            spend(len(words) * len(endings) * (1 + len(words[0]) / 10))
            words = [word + ending for word in words for ending in endings]
        return words

    def reads(self, at: int) -> tuple[CharSet, int]:
        """For a thread that has not matched: what it reads, and where it goes then."""
        _, chars, then = self._code[at]
        return chars, then

    def threads(self, starts: Iterable[tuple[int, Guard]], history: History) -> list[tuple[int, Guard]]:
        """Runs each on until it must read or has matched. The guards gain the lookaheads on the way."""
        found: dict[tuple[int, Guard], None] = {}
        pending = [(at, guard, frozenset[int]()) for at, guard in starts][::-1]
        seen = set()
        while pending:
            at, guard, rounds = thread = pending.pop()
            if thread in seen or guard == NEVER:
                continue
            seen.add(thread)
            kind, *parts = self._code[at]
            if kind <= _CHAR:
                found[at, guard] = None
            elif kind == _FORK:
                pending += [(then, guard, rounds) for then in reversed(parts)]
            elif kind == _ROUND:
                pending.append((parts[1], guard, rounds | {parts[0]}))
            elif kind == _ROUND_END:
                pending.append((parts[2 if parts[0] in rounds else 1], guard, rounds - {parts[0]}))
            elif kind == _AHEAD:
                ahead = self.matches(parts[0], history)
                guard = guards.all_of(guard, guards.negation(ahead) if parts[1] else ahead)
                pending.append((parts[2], guard, rounds))
            elif any(map(history.ends_with, parts[0])) != parts[1]:
                pending.append((parts[2], guard, rounds))
            if not len(seen) & 63:
                spend(8)
        return list(found)

    def matches(self, start: int, history: History) -> Guard:
        """The condition that a thread at this instruction comes to a match."""
        threads = self.threads([(start, ALWAYS)], history)
        return guards.any_of(*[self.succeeds(at, guard, history) for at, guard in threads])

    def succeeds(self, at: int, guard: Guard, history: History) -> Guard:
        """As `matches`, for one of `threads`."""
        if at == MATCH:
            return guard
        chars, then = self.reads(at)
        rest = guards.Next(chars) if self._may_stop(then) else guards.Ahead(_Thread(self, at, history))
        return rest if guard == ALWAYS else guards.all_of(guard, rest)

    def _may_stop(self, start: int) -> bool:
        pending, seen = [start], {start}
        for at in pending:
            if self._code[at][0] == _FORK:
                pending += [then for then in self._code[at][1:] if then not in seen]
                seen.update(self._code[at][1:])
        return MATCH in seen

    def may_be_empty(self) -> bool:
        return (MATCH, ALWAYS) in self.threads([(self.start, ALWAYS)], self.history)

    def first_chars(self) -> CharSet:
        """At least those that a match may start with."""
        if self.looks_outside:
            return self.all_chars()
        threads = self.threads([(self.start, ALWAYS)], self.history)
        return charset.union([self.reads(at)[0] for at, _ in threads if at != MATCH])

    def all_chars(self) -> CharSet:
        return charset.union([parts[0] for kind, *parts in self._code if kind == _CHAR])


class _Thread(NamedTuple):
    program: Program
    at: int
    history: History

    @property
    def first(self) -> CharSet:
        return self.program.reads(self.at)[0]

    def sets(self) -> Iterable[CharSet]:
        return self.first, *self.history.watched

    def after(self, code: int) -> Guard:
        return self.program.matches(self.program.reads(self.at)[1], self.history.after(code))


def _least(node: Node) -> int:
    if isinstance(node, Atom):
        return 1
    if isinstance(node, Series):
        return sum(map(_least, node.items))
    if isinstance(node, Choice):
        return min(map(_least, node.options))
    return node.least * _least(node.body) if isinstance(node, Repeat) else 0


def _as_lookaround(anchor: Anchor) -> Node:
    kind, flags = anchor
    if kind == "^" and flags & nodes.MULTILINE:
        return Choice((_AT_START, Look(_NEWLINE, True, False)))
    if kind == "$":
        line_end = _NEWLINE if flags & nodes.MULTILINE else Series((_NEWLINE, _AT_END))
        return Choice((_AT_END, Look(line_end, False, False)))
    if kind not in "bB":
        return _AT_END if kind == "Z" else _AT_START
    word, is_boundary = Atom((r"\w",), False, flags), kind == "b"
    sides = [
        (Look(word, True, outside), Look(word, False, outside != is_boundary)) for outside in (False, True)
    ]
    return Choice(tuple(map(Series, sides)))
