"""Runs a user's `CharacterLevelParser` as a leaf of a combined parser, which may hold nothing else."""

from __future__ import annotations

from collections.abc import Hashable
from math import inf
from typing import Any, NoReturn
from weakref import WeakValueDictionary

from lmfe_heal.drop_in.character_lexeme import CharacterLexeme
from lmfe_heal.drop_in.likeness import likeness
from lmfe_heal.drop_in.protocol import CharacterLevelParser
from lmfe_heal.errors import UsageError
from lmfe_heal.masking.budget.groups import FineTree
from lmfe_heal.parsers.combinators.choice import any_of
from lmfe_heal.parsers.combinators.combined import Combined
from lmfe_heal.parsers.combinators.leaves import Leaf
from lmfe_heal.parsers.combinators.places import Place
from lmfe_heal.parsers.combinators.threads import InLexeme
from lmfe_heal.parsers.endings import most_needed, ways_to_end
from lmfe_heal.parsers.limits import Limits
from lmfe_heal.parsers.protocol import Memo, Parser, State
from lmfe_heal.parsers.tokens import Tokens, TokenTree


class Adapter(Combined):
    def __init__(self, parser: CharacterLevelParser) -> None:
        super().__init__(_Characters(parser), {"parser": parser})


class _Characters(Leaf):
    limits = Limits(max_step_seconds=inf)  # The time goes to the user's own code.

    def __init__(self, parser: CharacterLevelParser) -> None:
        self._parser = parser
        self._alike: WeakValueDictionary[Hashable, CharacterLexeme] = WeakValueDictionary()
        self.may_be_empty = bool(parser.can_end())
        self.root_openers = parser._root_openers if isinstance(parser, Parser) else ""

    def start(self, then: Place, written: bytes) -> State | None:
        lexeme = _fed(CharacterLexeme(self._parser, self._alike), written)
        return lexeme and InCharacters(lexeme, then)

    def alone(self, *, lenient: bool) -> State:
        return _Alone(CharacterLexeme(self._parser, self._alike))

    def value(self, text: str) -> Any:
        return self._parser._value(text) if isinstance(self._parser, Parser) else text


def _fed(start: CharacterLexeme, data: bytes) -> CharacterLexeme | None:
    lexeme: CharacterLexeme | None = start
    for byte in data:
        lexeme = lexeme and lexeme.after(byte)
    return lexeme


class _UserState(State):
    __slots__ = ("lexeme",)

    def __init__(self, lexeme: CharacterLexeme) -> None:
        self.lexeme = lexeme

    def identity(self) -> Hashable:
        return likeness(self.lexeme.parser), self.lexeme.begun

    def refuse_budget(self) -> NoReturn:
        raise UsageError(
            f"a token budget can't plan how {type(self.lexeme.parser).__name__} finishes, as it is a "
            'CharacterLevelParser of your own; leave out the matcher\'s max_tokens, or on_limit="close"'
        )


class _Alone(_UserState):
    """Only reads text that is already written."""

    __slots__ = ()

    def feed(self, data: bytes) -> State | None:
        lexeme = _fed(self.lexeme, data)
        return lexeme and _Alone(lexeme)

    def can_end(self) -> bool:
        return self.lexeme.label is not None


class InCharacters(_UserState):
    """Like a thread, it stands for reading more of its leaf. Where that may end, `feed` adds what follows."""

    __slots__ = ("_identity", "then")

    def __init__(self, lexeme: CharacterLexeme, then: Place) -> None:
        super().__init__(lexeme)
        self.then = then
        self._identity = super().identity(), then

    def identity(self) -> Hashable:
        return self._identity

    def __eq__(self, other: object) -> bool:
        return isinstance(other, InCharacters) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def feed(self, data: bytes) -> State | None:
        lexeme = self.lexeme
        for read, byte in enumerate(data, 1):
            following = lexeme.after(byte)
            if following is None:
                return None
            lexeme = following
            if lexeme.label is not None:
                both = any_of([InCharacters(lexeme, self.then), self.then])
                return both and both.feed(data[read:])
        return InCharacters(lexeme, self.then)

    def tokens(self, tree: TokenTree, memo: Memo) -> Tokens:
        if isinstance(tree, FineTree):
            self.refuse_budget()
        inside, rest = InLexeme(self.lexeme.shared(), self.then).split(tree)
        return inside if rest is None else inside + self.then.remembered_tokens(rest, memo)


@ways_to_end.register
@most_needed.register
def _(state: _UserState, openers: int = 0) -> NoReturn:
    state.refuse_budget()
