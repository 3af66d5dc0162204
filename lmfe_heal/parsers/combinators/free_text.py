"""Free text, and the marker that ends it."""

from collections.abc import Iterable
from typing import Any

from lmfe_heal.parsers.combinators.leaves import Leaf, Marker, before
from lmfe_heal.parsers.combinators.nodes import Node, keeping
from lmfe_heal.parsers.combinators.places import Place
from lmfe_heal.parsers.combinators.terminals import token_limited
from lmfe_heal.parsers.engine.dfa import Counted, DfaState
from lmfe_heal.parsers.engine.protocol import Move
from lmfe_heal.parsers.engine.state import State
from lmfe_heal.parsers.regex import charset
from lmfe_heal.parsers.regex.language import ANY, EMPTY, END, Context, Front, Language, tidy
from lmfe_heal.parsers.regex.lengths import ENDLESS, between
from lmfe_heal.parsers.regex.parser import state_of
from lmfe_heal.parsers.regex.sharing import interned


class _Search(Language):
    """Text that ends at the marker's first occurrence or, unless it `closes`, that has none.

    The text so far ends in `matched` characters of the marker.
    """

    __slots__ = ("closes", "marker", "matched")

    def __init__(self, marker: str, matched: int, closes: bool) -> None:
        super().__init__(between(len(marker) - matched, ENDLESS) if closes else ANY.lengths, plain=True)
        self.marker, self.matched, self.closes = marker, matched, closes

    def parts(self, context: Context) -> Iterable[Front]:
        marker, read = self.marker, self.marker[: self.matched]
        longest = {marker[size]: size + 1 for size in range(len(read) + 1) if read.endswith(marker[:size])}
        moves = [(charset.of_char(char), self._having(size)) for char, size in longest.items()]
        return (Front(not self.closes, tidy([*moves, (~charset.of_chars(longest), self._having(0))])),)

    def _having(self, matched: int) -> Language:
        if matched == len(self.marker):
            return END if self.closes else EMPTY
        return interned(_Search, self.marker, matched, self.closes)


def without(marker: str) -> Language:
    return interned(_Search, marker, 0, False)


class Text(Leaf):
    """Text of a language, in at most so many tokens and then the fewest characters that finish it."""

    def __init__(
        self,
        language: Language,
        max_tokens: int | None = None,
        *,
        suffix: str = "",
        lengths: tuple[int, int | None] = (0, None),
    ) -> None:
        self.first = state_of(language, *lengths)
        self.max_tokens = max_tokens
        self.suffix = suffix
        self.may_be_empty = language.accepts_empty and not lengths[0]

    def start(self, then: Place, written: bytes) -> Move:
        state = self.first.feed(written)
        assert state is not None and isinstance(state.lexer, Counted | DfaState)
        lexer, frames = before(state.lexer, then)
        is_limited = self.max_tokens is not None and isinstance(lexer, DfaState)
        return token_limited(lexer, self.max_tokens) if is_limited else lexer, frames  # type: ignore[arg-type]

    def alone(self, *, lenient: bool) -> State:
        return self.first

    def value(self, text: str) -> Any:
        return text.removesuffix(self.suffix)


def until_string(marker: str, max_tokens: int | None) -> Node:
    return Text(interned(_Search, marker, 0, True), max_tokens, suffix=marker)


class UntilMarker(Marker):
    """Before a special token the text may not spell the token's name, so an output's text has one meaning."""

    def __init__(self, name: str, max_tokens: int | None) -> None:
        self.markers = frozenset([name])
        self._as_token = keeping(0, Text(without(name), max_tokens), Marker(name))
        self._as_text = until_string(name, max_tokens)
