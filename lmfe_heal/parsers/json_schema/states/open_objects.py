"""A plain object that takes any key, while all its keys end in a letter or a digit.

A usual token can't hold such a key whole, nor the end of one with its quote. So the keys that were used
matter to a mask only when the text so far is one of them, and objects of all schemas share their masks. Keys
that a model invents are endless, so these frames are quick to make and are not kept.
"""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable
from functools import lru_cache, partial
from typing import Any

from lmfe_heal.parsers.engine.protocol import End, LexerState, Move, ending
from lmfe_heal.parsers.engine.tokens import Split, TokenTree
from lmfe_heal.parsers.json_schema.logic.values import STRING
from lmfe_heal.parsers.json_schema.states import runs
from lmfe_heal.parsers.json_schema.states.frames import Closing, Text
from lmfe_heal.parsers.json_schema.states.gaps import gap
from lmfe_heal.parsers.json_schema.states.kept_text import KEY, KeptText
from lmfe_heal.parsers.json_schema.states.keys import ANY_KEY
from lmfe_heal.parsers.json_schema.states.menus import ANY_KEYS, Member, Menu
from lmfe_heal.parsers.json_schema.states.plain_objects import PlainObject

_PLAIN = re.compile(rb"[ !#-\[\]-~]*").match
_QUOTE = frozenset([b'"'])
_NEW, _TAKEN = "a new key", "a key that can't come"


@lru_cache(maxsize=1024)
def _signature(*parts: Hashable) -> object:
    """One that is quicker to look up than its parts."""
    return object()


class OpenObject(PlainObject):
    __slots__ = ("known_moves",)

    known_moves: dict[Hashable, LexerState]

    def __init__(
        self, menu: Menu, outcome: int, size: int, missing: int, used: runs.Runs, key: bytes
    ) -> None:
        self.menu, self.outcome, self.size, self.missing, self.used, self.key = (
            menu,
            outcome,
            size,
            missing,
            used,
            key,
        )
        self.style, self.keys, self.is_shared = menu.style, ANY_KEYS, False
        short = menu.shape.least - size if menu.shape.least > size else 0
        self.gap = gap(
            "," if size else "", STRING, "" if missing or short else "}", menu.style.max_whitespace
        )
        # One token holds no more than the end of one declared key.
        self.signature = _signature(menu.others_name, self.gap, outcome, missing if missing < 2 else 2, short)
        self.known_moves = {1: self.gap, '"': _OpenKey(menu, used, b"", _NEW)}

    @property
    def is_lasting(self) -> bool:  # type: ignore[override]
        return self.menu.others is not None and self.menu.others.is_lasting

    def after(self, label: Any) -> Move:
        menu = self.menu
        if type(label) is bytes and label[-1:].isalnum():
            member, used, key = menu.member(label), runs.plus(self.used, label), label
        elif type(label) is Member:
            member, used, key = label, self.used, b""
        elif type(label) is bytes:
            return super().after(label)
        else:
            return ending(self.outcome) if label == "}" else (self.known_moves[label], (self,))
        assert member is not None
        following = OpenObject(
            menu, self.outcome, self.size + 1, self.missing - member.is_required, used, key
        )
        return member.slot.gap, (following, member.slot)

    def tells_apart(self, label: Any, tree: TokenTree) -> bool:
        if type(label) is bytes:
            return label != b""
        return label == '"' and not tree.heads(ANY_KEY).study(KEY).is_usual


class _OpenKey(Text):
    """In a key of plain ASCII. For anything else it hands over to `KeptText`."""

    __slots__ = ("_menu", "_raw", "_used", "signature")

    def __init__(self, menu: Menu, used: runs.Runs, raw: bytes, signature: Hashable) -> None:
        self._menu = menu
        self._used = used
        self._raw = raw
        self.signature = signature

    @property
    def is_lasting(self) -> bool:  # type: ignore[override]
        return not isinstance(self.signature, Member) or self.signature.is_lasting

    def _in_general(self) -> KeptText:
        menu, used = self._menu, self._used
        return KeptText(
            [*ANY_KEYS.open], (menu.specials, *used), KEY, partial(menu.label_of, used), False, self._raw
        )

    def read(self, data: bytes) -> LexerState | End | None:
        size = _PLAIN(data).end()  # type: ignore[union-attr]
        if size == len(data):
            menu, raw = self._menu, self._raw + data
            member = not runs.holds(self._used, raw) and menu.member(raw)
            return _OpenKey(menu, self._used, raw, _NEW if member is menu.others else member or _TAKEN)
        if size == 0 and data[0] == ord('"'):
            return None if self.signature is _TAKEN else (self._raw, data[1:])
        return self._in_general().read(data)

    def tells_apart(self, tree: TokenTree) -> bool:
        return not tree.heads(ANY_KEY).study(KEY).is_usual

    def split(self, tree: TokenTree) -> Split:
        if self.tells_apart(tree):
            return self._in_general().split(tree)
        heads = tree.heads(ANY_KEY)
        closes = self.signature is not _NEW and b'"' in heads.study(KEY).all
        inside, others = heads.without(_QUOTE if closes else frozenset())
        exits: list[tuple[Hashable, TokenTree]] = [(b"", rest) for _, rest in others]
        if closes and self.signature is not _TAKEN:
            closers, rest = heads.after(b'"')
            inside += closers
            exits += [(self.signature, rest)] if rest else ()
        return inside, frozenset(exits)

    def written(self) -> bytes:
        return self._raw

    def closings(self, count: int) -> Iterable[Closing]:
        return self._in_general().closings(count)

    def landmarks(self) -> tuple[bytes, ...]:
        return self._in_general().landmarks()

    def has_begun(self) -> bool:
        return bool(self._raw)

    def likeness(self) -> Hashable:
        return self._in_general().likeness()

    def ordinary_position(self) -> Hashable:
        return self._in_general().ordinary_position()
