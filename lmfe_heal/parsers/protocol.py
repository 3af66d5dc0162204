"""Immutable states that read bytes, and that name the tokens they allow."""

from __future__ import annotations

from collections.abc import Collection, Hashable
from typing import NoReturn

from lmfe_heal.caching import charge
from lmfe_heal.errors import PrefillError
from lmfe_heal.parsers.metering import check_time
from lmfe_heal.parsers.tokens import Tokens, TokenTree

Memo = dict[tuple["State", TokenTree], Tokens]

STATE_SIZE = 500
"""About what a new state takes, with its entries in the caches. One that holds a copy of more adds that."""


class State:
    """A place in the output from which it can still be finished."""

    __slots__ = ()

    special_names: Collection[str] = ()
    """The names of the special tokens that may come next."""

    counts_tokens: bool = False
    """Whether `after_token` has anything to do."""

    def feed(self, data: bytes) -> State | None:
        """The state after `data`, or None if it is rejected."""
        raise NotImplementedError

    def feed_special(self, name: str) -> State | None:
        """The state after a special token, or None if it is rejected."""
        return None

    def after_token(self) -> State:
        """Tells the state that the bytes just fed were the end of a token."""
        return self

    def can_end(self) -> bool:
        return False

    def identity(self) -> Hashable:
        """Equal only for states that allow the same. Where readings run side by side, such are merged."""
        return self

    def forget(self) -> None:
        """Drops its links to later states, which can be made again."""

    def tokens(self, tree: TokenTree, memo: Memo) -> Tokens:
        """Exactly the tokens of `tree` that `feed` accepts."""
        raise NotImplementedError

    def remembered_tokens(self, tree: TokenTree, memo: Memo) -> Tokens:
        """`tokens`, for a state that many steps look ahead to."""
        key = (self, tree)
        tokens = memo.get(key)
        if tokens is None:
            check_time()
            charge(STATE_SIZE)
            tokens = memo[key] = self.tokens(tree, memo)
        return tokens


def reject_prefill(state: State, prefill: bytes, read: int = 0) -> NoReturn:
    """Raises the error for a prefill that `state`, which has read so many bytes of it, rejects."""
    while read < len(prefill) and (following := state.feed(prefill[read : read + 1])):
        state, read = following, read + 1
    offset = len(prefill[:read].decode(errors="ignore"))
    raise PrefillError(prefill.decode(errors="replace"), offset=offset, expected=expected_at(state))


def expected_at(state: State) -> str:
    """What may come next, in words for an error message."""
    allowed = [byte for byte in range(256) if state.feed(bytes((byte,)))]
    runs: list[list[int]] = []
    for byte in allowed:
        if 0x20 < byte < 0x7F:
            if runs and runs[-1][-1] == byte - 1:
                runs[-1].append(byte)
            else:
                runs.append([byte])
    names = []
    for run in runs:
        shown = [repr(chr(byte)) for byte in run]
        names += [f"{shown[0]} to {shown[-1]}"] if len(run) > 2 else shown
    others = {
        "whitespace": any(byte in b" \t\r\n" for byte in allowed),
        "a control character": any(byte < 0x20 and byte not in b"\t\r\n" for byte in allowed),
        "the rest of a UTF-8 character": any(0x80 <= byte < 0xC0 for byte in allowed),
        "a non-ASCII character": any(byte >= 0xC0 for byte in allowed),
        "the end of the output": state.can_end(),
    }
    names += [f"the special token {name}" for name in sorted(state.special_names)]
    names += [name for name, present in others.items() if present]
    if not (names or allowed):
        return "anything: the parser allows no character here, and can't end"
    return " or ".join(filter(None, (", ".join(names[:-1]), *names[-1:]))) or "a byte that can't be shown"
