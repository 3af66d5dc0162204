"""Runs a user's `CharacterLevelParser` as a leaf of a combined parser, which may hold nothing else."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from math import inf
from typing import Any, NoReturn

from lmfe_heal.errors import UsageError
from lmfe_heal.masking import token_tree
from lmfe_heal.parsers.characters.position import Position
from lmfe_heal.parsers.characters.protocol import CharacterLevelParser
from lmfe_heal.parsers.characters.walks import Walks
from lmfe_heal.parsers.combinators.choice import any_of
from lmfe_heal.parsers.combinators.combined import CombinedRecognizer
from lmfe_heal.parsers.combinators.leaves import Leaf
from lmfe_heal.parsers.combinators.places import Place
from lmfe_heal.parsers.endings import most_needed, ways_to_end
from lmfe_heal.parsers.limits import Limits
from lmfe_heal.parsers.protocol import Memo, State
from lmfe_heal.parsers.recognizer import Recognizer
from lmfe_heal.parsers.tokens import Tokens, TokenTree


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

    def start(self, then: Place, written: bytes) -> State | None:
        position = _fed(Position(self._parser), written)
        return None if position is None else InCharacters(position, then, self._walks)

    def alone(self, *, lenient: bool) -> State:
        return _Alone(Position(self._parser))

    def value(self, text: str) -> Any:
        return self._inherited.value(text) if self._inherited else text


def _fed(start: Position, data: bytes) -> Position | None:
    position: Position | None = start
    for byte in data:
        position = position and position.after(byte)
    return position


class _UserState(State):
    __slots__ = ("position",)

    def __init__(self, position: Position) -> None:
        self.position = position

    def identity(self) -> Hashable:
        return self.position.identity()

    def refuse_budget(self) -> NoReturn:
        raise UsageError(
            f"a token budget can't plan how {type(self.position.parser).__name__} finishes, as it is a "
            'CharacterLevelParser of your own; leave out the matcher\'s max_tokens, or on_limit="close"'
        )


class _Alone(_UserState):
    """Only reads text that is already written."""

    __slots__ = ()

    def feed(self, data: bytes) -> State | None:
        position = _fed(self.position, data)
        return None if position is None else _Alone(position)

    def can_end(self) -> bool:
        return self.position.can_end()


class InCharacters(_UserState):
    """Like a thread, it stands for reading more of its leaf. Where that may end, `feed` adds what follows."""

    __slots__ = ("_identity", "_walks", "then")

    def __init__(self, position: Position, then: Place, walks: Walks) -> None:
        super().__init__(position)
        self.then = then
        self._walks = walks
        self._identity = super().identity(), then

    def identity(self) -> Hashable:
        return self._identity

    def __eq__(self, other: object) -> bool:
        return isinstance(other, InCharacters) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def feed(self, data: bytes) -> State | None:
        position = self.position
        for read, byte in enumerate(data, 1):
            following = position.after(byte)
            if following is None:
                return None
            position = following
            if position.can_end():
                both = any_of([InCharacters(position, self.then, self._walks), self.then])
                return both and both.feed(data[read:])
        return InCharacters(position, self.then, self._walks)

    def tokens(self, tree: TokenTree, memo: Memo) -> Tokens:
        if not isinstance(tree, token_tree.TokenTree):  # Only a budget asks with another kind.
            self.refuse_budget()
        inside, rest = self._walks.split(self.position, tree, self.then.first_bytes)
        return inside if rest is None else inside + self.then.remembered_tokens(rest, memo)


@ways_to_end.register
@most_needed.register
def _(state: _UserState, openers: int = 0) -> NoReturn:
    state.refuse_budget()
