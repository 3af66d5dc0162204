"""Runs a user's `CharacterLevelParser` as a leaf of a combined parser, which may hold nothing else."""

from collections.abc import Hashable, Iterable
from math import inf
from typing import Any, NoReturn

from lmfe_heal.errors import UsageError
from lmfe_heal.parsers.characters.position import Position
from lmfe_heal.parsers.characters.protocol import CharacterLevelParser
from lmfe_heal.parsers.characters.walks import Walks
from lmfe_heal.parsers.combinators.combined import CombinedRecognizer
from lmfe_heal.parsers.combinators.leaves import Leaf
from lmfe_heal.parsers.combinators.places import Bound, Place
from lmfe_heal.parsers.engine.protocol import End, LexerState, Move
from lmfe_heal.parsers.engine.state import State
from lmfe_heal.parsers.engine.tokens import Split, TokenTree
from lmfe_heal.parsers.limits import Limits
from lmfe_heal.parsers.recognizer import Recognizer


class CustomRecognizer(CombinedRecognizer):
    """If the user's class derives from one of ours, `inherited` is the recognizer that it overrides."""

    def __init__(self, parser: CharacterLevelParser, inherited: Recognizer | None = None) -> None:
        super().__init__(_Characters(parser, inherited))
        self.name = type(parser).__name__
        self._parser, self._inherited = parser, inherited

    def __reduce__(self) -> tuple[Any, ...]:
        return CustomRecognizer, (self._parser, self._inherited)

    def named_characters(self) -> Iterable[str]:
        return self._inherited.named_characters() if self._inherited else ""


class _Characters(Leaf):
    limits = Limits(max_step_seconds=inf)  # The time goes to the user's own code.

    def __init__(self, parser: CharacterLevelParser, inherited: Recognizer | None) -> None:
        self._parser = parser
        self._inherited = inherited
        self._walks = Walks()
        self.may_be_empty = bool(parser.can_end())
        self.root_openers = inherited.root_openers if inherited else ""

    def start(self, then: Place, written: bytes) -> Move | None:
        position: Position | None = Position(self._parser)
        for byte in written:
            position = position and position.after(byte)
        if position is None:
            return None
        return InCharacters(position, then.first_bytes, self._walks, True), (then,)

    def alone(self, *, lenient: bool) -> State:
        return State.after((InCharacters(Position(self._parser), None, self._walks, False), ()))

    def measure(self) -> Bound:
        _refuse_budget(self._parser)

    def value(self, text: str) -> Any:
        return self._inherited.value(text) if self._inherited else text


def _refuse_budget(parser: CharacterLevelParser) -> NoReturn:
    raise UsageError(
        f"a token budget can't plan how {type(parser).__name__} finishes, as it is a "
        'CharacterLevelParser of your own; leave out the matcher\'s max_tokens, or on_limit="close"'
    )


class InCharacters(LexerState):
    """It may end before one of the `followers`, where the user's parser can. A fresh one reads first."""

    __slots__ = ("_followers", "_is_fresh", "_walks", "at")

    def __init__(self, at: Position, followers: bytes | None, walks: Walks, is_fresh: bool) -> None:
        self.at = at
        self._followers = followers
        self._walks = walks
        self._is_fresh = is_fresh

    @property
    def label(self) -> Hashable:  # type: ignore[override]
        return (not self._is_fresh and self.at.can_end()) or None

    def read(self, data: bytes) -> LexerState | list[LexerState | End] | None:
        at, followers = self.at, self._followers
        ends: list[LexerState | End] = []
        for offset, byte in enumerate(data):
            if followers and followers[byte] and (offset or not self._is_fresh) and at.can_end():
                ends.append((True, data[offset:]))
            if (following := at.after(byte)) is None:
                return ends or None
            at = following
        last = InCharacters(at, followers, self._walks, False)
        return [*ends, last] if ends else last

    def split(self, tree: TokenTree) -> Split:
        inside, exits = self._walks.split(self.at, tree, self._followers)
        at_once = tree.starting_with(self._followers) if self.label else None
        return inside, exits | {(True, at_once)} if at_once else exits

    def completions(self, frame: Any) -> NoReturn:
        _refuse_budget(self.at.parser)

    def position(self) -> Hashable:
        return self.at.identity(), self._is_fresh
