"""The engine's lexer state for a grammar: the terminals that the parser expects, side by side."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

from lmfe_heal.parsers.engine.dfa import DfaState, Row
from lmfe_heal.parsers.engine.protocol import Completion, ending
from lmfe_heal.parsers.engine.tokens import Split, TokenTree
from lmfe_heal.parsers.grammar.lexing import guards
from lmfe_heal.parsers.grammar.lexing.alphabet import Partition, partition, table_of
from lmfe_heal.parsers.grammar.lexing.states import OPEN, Context, TerminalState
from lmfe_heal.parsers.regex.sharing import interned, remember
from lmfe_heal.parsers.regex.spelling import Outcome, Template

_MANY_BYTES = 16
_ENDINGS_TRIED = 2
_CHARACTERS_TRIED = 3


class Lane(NamedTuple):
    """What stays the same while one terminal is read."""

    symbol: int
    followers: int
    """As bits, at least the bytes with which a terminal after it may start."""
    outsiders: int
    """The same for another parser, to which no guard applies."""
    unwanted: frozenset[Context] = frozenset()
    """The outcomes that would be dead ends."""
    is_lazy: bool = False
    """Whether its end cuts the other lanes off."""


Member = tuple[Lane, TerminalState]


class Ends:
    """A label: the terminals that have ended, each with the context that it leaves."""

    __slots__ = ("__weakref__", "pairs")

    def __init__(self, pairs: tuple[tuple[int, Context], ...]) -> None:
        self.pairs = pairs


def label_of(symbol: int, context: Context) -> Ends:
    return interned(Ends, ((symbol, context),))


class Lexeme(DfaState):
    """Each member can still come to an outcome that is wanted."""

    __slots__ = ("_parts", "followers", "is_final", "label", "may_end_anywhere", "members")

    is_shared = True

    def __init__(self, members: tuple[Member, ...]) -> None:
        self.known_row = None
        self.members = members
        self._parts: Sequence[Lexeme] | None = None
        pairs, followers, goes_on = [], 0, False
        for lane, state in members:
            goes_on = goes_on or bool(state.sets)
            for end in state.ends:
                if end not in lane.unwanted:
                    pairs.append((lane.symbol, end))
                    if end.guard is guards.ALWAYS:
                        followers |= lane.followers | lane.outsiders
                    else:
                        followers |= lane.followers & guards.next_bytes(end.guard)[0]
                        followers |= lane.outsiders if guards.holds_at_end(end.guard) else 0
        self.label: Hashable = interned(Ends, tuple(pairs)) if pairs else None
        self.followers = table_of(followers) if followers else None
        self.is_final = not goes_on
        self.may_end_anywhere = False

    def expand(self) -> Row:
        members = self.members
        sets = members[0][1].sets
        classes = partition(sets.union(*[state.sets for _, state in members]) if len(members) > 1 else sets)
        remember(self)
        return classes.byte_classes, _Targets(members, classes)

    def split(self, tree: TokenTree) -> Split:
        """A name reads most of a vocabulary, so it is walked alone, once for all its places."""
        if self._parts is None:
            self._parts = self._divided()
        if not self._parts:
            return tree.split(self)
        tokens, exits = tree.split(self._parts[0])
        for part in self._parts[1:]:
            inside, leaving = tree.split(part)
            tokens, exits = tokens + inside, exits | leaving if leaving else exits
        return tokens, exits

    def _divided(self) -> list[Lexeme]:
        members = self.members
        wide = [member for member in members if _is_wide(member[1])]
        if len(members) == 1 or any(lane.is_lazy for lane, _ in members):
            wide = []
        rest = tuple([member for member in members if member not in wide])
        parts = [interned(Lexeme, part) for part in (*zip(wide), rest) if part] if wide else [self]
        for part in parts:
            part.may_end_anywhere = any(
                _is_wide(state) and lane.followers | lane.outsiders and OPEN in state.outcomes()
                for lane, state in part.members
            )
        return parts if wide else []

    def completions(self, frame: Any) -> Iterable[Completion]:
        ways = [
            (text.encode(), label_of(lane.symbol, end))
            for lane, state in self.members
            for end, text in state.shortest().items()
            if end not in lane.unwanted
        ]
        if any(lane.is_lazy for lane, _ in self.members):
            ways = [(text, label) for text, label in ways if self._ends_after(text, label)]
        if len(ways) > 1:
            ways.sort(key=lambda way: len(way[0]) + frame.cost_after(way[1]))
        return [(text, ending(label, frame)) for text, label in ways[:_ENDINGS_TRIED]]

    def _ends_after(self, text: bytes, label: Ends) -> bool:
        state: DfaState | None = self
        for byte in text:
            state = state and state.step(byte)
        return state is not None and isinstance(state.label, Ends) and label.pairs[0] in state.label.pairs


def _is_wide(state: TerminalState) -> bool:
    """Whether many tokens may start in it."""
    first = state.first_bytes()
    return first.bit_count() >= _MANY_BYTES or bool(first >> ord(" ") & 1)


def _after(members: tuple[Member, ...], code: int) -> Lexeme | None:
    moved = []
    for lane, state in members:
        following = state.after(code)
        if following is not None and not following.outcomes() <= lane.unwanted:
            moved.append((lane, following))
    moved = [(lane, state) for lane, state in moved if lane.is_lazy and state.ends] or moved
    return interned(Lexeme, tuple(moved)) if moved else None


class _Targets(dict[int, DfaState | None]):
    """Text takes few of a state's moves, so each is made when it is asked for."""

    __slots__ = ("_classes", "_members")

    def __init__(self, members: tuple[Member, ...], classes: Partition) -> None:
        self._members, self._classes = members, classes
        self[0] = None

    def __missing__(self, byte_class: int) -> DfaState | None:
        codes, _, count, _, leads = self._classes
        if byte_class <= count:
            return self.setdefault(byte_class, _after(self._members, codes[byte_class - 1]))
        template, numbers = leads[byte_class - count - 1]
        for number in numbers:
            if ~number not in self:  # Where a whole wide character leads.
                self[~number] = _after(self._members, codes[count + number])
        return self.setdefault(byte_class, _inside(template, [self[~number] for number in numbers]))


def _inside(template: Template | None, targets: list[DfaState | None]) -> DfaState | None:
    if template is None or not any(targets):
        return targets[0]
    return interned(_InsideChar, template, *targets)


class _InsideChar(DfaState):
    __slots__ = ("_targets", "_template")

    def __init__(self, template: Template, *targets: DfaState | None) -> None:
        super().__init__()
        self._template, self._targets = template, targets

    def expand(self) -> Row:
        outcomes: tuple[Outcome, ...]
        classes, outcomes = self._template.row
        remember(self)
        onward = [
            _inside(inner, [self._targets[number] for number in numbers]) for inner, numbers in outcomes
        ]
        return classes, (None, *onward)

    def completions(self, frame: Any) -> Iterable[Completion]:
        paths = self.paths(lambda state: isinstance(state, Lexeme))
        return [
            (text, (state, (frame,)))
            for _, (text, state) in zip(range(_CHARACTERS_TRIED), paths, strict=False)
        ]
