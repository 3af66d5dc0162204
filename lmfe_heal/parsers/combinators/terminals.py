"""The lexer states of a part that may end or go on, as `\\d+` does before another parser."""

from collections.abc import Hashable, Iterable, Iterator
from itertools import count

from lmfe_heal.parsers.engine.dfa import Counted, DfaState, RegisterState, Row, Targets
from lmfe_heal.parsers.engine.frontier import Room
from lmfe_heal.parsers.engine.protocol import Completion, End, Frame, LexerState
from lmfe_heal.parsers.engine.tokens import Split, TokenTree
from lmfe_heal.parsers.regex.language import END
from lmfe_heal.parsers.regex.lexemes import BetweenChars
from lmfe_heal.parsers.regex.sharing import interned, remember


def followed(dfa: DfaState, followers: bytes | None, *, is_fresh: bool = False) -> DfaState:
    """The DFA, ending at any of its labels if one of these bytes comes next.

    A fresh one must read a byte first. So nothing loops without reading, even a repeat of what may be empty.
    """
    is_fresh = is_fresh and dfa.label is not None
    if followers is None and not is_fresh and isinstance(dfa, BetweenChars | RegisterState):
        return dfa
    return interned(_Followed, dfa, followers, is_fresh)


class _Followed(DfaState):
    __slots__ = ("_inner", "_wanted", "counts", "followers", "is_final", "label")

    may_end_anywhere = True

    def __init__(self, inner: DfaState, followers: bytes | None, is_fresh: bool) -> None:
        super().__init__()
        self._inner = inner
        self._wanted = followers
        self.counts = inner.counts
        self.label = None if is_fresh else inner.label
        self.followers = None if self.label is None else followers
        self.is_final = not is_fresh and isinstance(inner, BetweenChars) and inner.language is END

    def expand(self) -> Row:
        classes, targets = self._inner.row()
        remember(self)
        return classes, _FollowedTargets(targets, self._wanted)

    def last_words(self, least: int, most: int | None) -> list[Iterator[bytes]]:
        # One that is fresh always stands beside a reading that skips it.
        is_fresh = self.label is None and self._inner.label is not None and not least
        return [] if is_fresh else self._inner.last_words(least, most)

    def fits(self, least: int, most: int | None) -> bool:
        return self._inner.fits(least, most)

    def stretches_from(self) -> int | None:
        return self._inner.stretches_from()


class _FollowedTargets(dict[int, DfaState | None]):
    __slots__ = ("_followers", "_targets")

    def __init__(self, targets: Targets, followers: bytes | None) -> None:
        self._targets = targets
        self._followers = followers

    def __missing__(self, byte_class: int) -> DfaState | None:
        target = self._targets[byte_class]
        return self.setdefault(byte_class, target and followed(target, self._followers))


def token_limited(dfa: DfaState, tokens_left: int) -> LexerState:
    """With none left, it may only finish in the fewest characters."""
    if tokens_left:
        return _TokenLimited(dfa, tokens_left, False)
    return Counted(dfa, 0, next(length for length in count() if dfa.fits(0, length)))


class _TokenLimited(LexerState):
    __slots__ = ("_dfa", "_is_in_token", "_tokens_left", "label")

    def __init__(self, dfa: DfaState, tokens_left: int, is_in_token: bool) -> None:
        self.label = dfa.label
        self._dfa = dfa
        self._tokens_left = tokens_left
        self._is_in_token = is_in_token
        """Whether it has read a part of a token that has not been counted."""

    def read(self, data: bytes) -> list[LexerState | End]:
        found = self._dfa.read(data)
        return [
            _TokenLimited(reading, self._tokens_left, True) if isinstance(reading, DfaState) else reading
            for reading in (found if isinstance(found, list) else [found] if found else [])
        ]

    def after_token(self) -> LexerState:
        return token_limited(self._dfa, self._tokens_left - 1) if self._is_in_token else self

    def split(self, tree: TokenTree) -> Split:
        return tree.split(self._dfa)

    def completions(self, frame: Frame) -> Iterable[Completion]:
        return token_limited(self._dfa, 0).completions(frame)  # Its own limit may run out on the way.

    def position(self) -> Hashable:
        return _TokenLimited, self._dfa, self._is_in_token

    def room(self) -> Room:
        return ((0, self._tokens_left),)
