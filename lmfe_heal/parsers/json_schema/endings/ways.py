"""The next move towards the end of a document, between its values and inside its numbers.

The logic only proposes. Each proposal is read by the real states, so an ending is always one that the
masks allow, under any options.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from weakref import WeakKeyDictionary

from lmfe_heal.caching import shared_cache
from lmfe_heal.parsers.endings import Way, ending_too_long, fed, ways_to_end
from lmfe_heal.parsers.json_schema.endings.containers import (
    OpenObject,
    is_searching,
    keys_so_far,
    owner_of,
    plans,
    wanted_keys,
)
from lmfe_heal.parsers.json_schema.endings.texts import text_ways
from lmfe_heal.parsers.json_schema.endings.values import (
    TOO_LONG,
    Members,
    number_ending,
    quoted,
    shortest,
    shortest_of_kind,
    size_of,
)
from lmfe_heal.parsers.json_schema.logic.values import KINDS
from lmfe_heal.parsers.json_schema.states import gaps
from lmfe_heal.parsers.json_schema.states.lexing import Follow, JsonState, KeptNumber, Lexing
from lmfe_heal.parsers.json_schema.states.plain_objects import Menu, _PlainObject
from lmfe_heal.parsers.json_schema.states.slots import RootSlot, Slot
from lmfe_heal.parsers.json_schema.states.string_sets import _StringSet
from lmfe_heal.parsers.json_schema.states.style import Style
from lmfe_heal.parsers.lexeme import Lexeme
from lmfe_heal.parsers.protocol import State
from lmfe_heal.parsers.regex.lexemes import TextLexeme

_Exits = tuple[tuple[Hashable, bytes], ...]
"""Each label that a gap can still end with, and the bytes to it."""


class _InGap(State):
    """The states of a gap that differ only in their whitespace, which so share one ending."""

    __slots__ = ("exits", "follow")

    def __init__(self, exits: _Exits, follow: Follow) -> None:
        self.exits = exits
        self.follow = follow

    def __hash__(self) -> int:
        return hash((self.exits, id(self.follow)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _InGap) and self.follow is other.follow and self.exits == other.exits


@shared_cache(4096)
def _exits(gap: Lexeme) -> _Exits:
    found: dict[Hashable, bytes] = {gap.label: b""} if gap.label else {}
    classes, targets = gap.row()
    for byte in b',:"[]{}aeflnrstu':
        if (target := targets[classes[byte]]) is not None:
            found.update({label: bytes((byte,)) + text for label, text in _exits(target)})
    return tuple(found.items())


@ways_to_end.register
def _(state: Lexing) -> Iterable[Way]:
    if isinstance(state.lexeme, TextLexeme):
        return text_ways(state)
    if isinstance(state.lexeme, gaps._Gap):
        return [(b"", _InGap(_exits(state.lexeme), state.follow))]
    return [_number_way(state)]


@ways_to_end.register
def _(state: KeptNumber) -> Iterable[Way]:
    return [_number_way(state)]


def _number_way(state: Lexing | KeptNumber) -> tuple[bytes, State]:
    text, last = number_ending(state.lexeme)
    return text, state._after(last, text) if isinstance(state, KeptNumber) else state.follow[last.label]


@ways_to_end.register
def _(state: _InGap) -> Iterable[Way]:
    exits, follow = dict(state.exits), state.follow
    for closer in "]}":
        if closer in exits:
            return [(exits[closer], follow[closer])]
    if isinstance(follow, Slot):
        return [_value_way(exits, follow)]
    if isinstance(follow, _StringSet):
        return [(exits['"'] + quoted(follow.unused)[1:], follow[follow.unused,])]
    assert isinstance(follow, OpenObject)
    if isinstance(follow, _PlainObject) and (rest := _required_members(follow)):
        return [(exits['"'] + rest[1:] + b"}", follow.outer[follow.outcome])]
    for key in wanted_keys(follow):
        if following := fed(follow['"'], quoted(key)[1:]):
            return [(exits['"'] + quoted(key)[1:], following)]
    return [(exits['"'], follow['"'])]


def _required_members(follow: _PlainObject) -> bytes:
    """All that a plain object needs, if that is its required keys. It saves making the states on the way."""
    shape, style = follow.menu.shape, follow.outer.style.current()
    if shape.least > len(shape.required):
        return b""
    texts, written = _member_texts(follow.menu, style), keys_so_far(follow)
    return b",".join([text for key, text in texts.items() if key not in written])


def _member_texts(menu: Menu, style: Style) -> dict[str, bytes]:
    """Empty unless each value is allowed as it stands, which here does not depend on the others."""
    texts = _texts_by_menu.get(menu)
    if texts is None:
        values = {key: menu.shape.value(key) for key in sorted(menu.shape.required)}
        are_allowed = all(fed(RootSlot(value, style).start(), shortest(value)) for value in values.values())
        texts = {key: b"%b:%b" % (quoted(key), shortest(value)) for key, value in values.items()}
        texts = _texts_by_menu[menu] = texts if are_allowed else {}
    return texts


_texts_by_menu: WeakKeyDictionary[Menu, dict[str, bytes]] = WeakKeyDictionary()


def _value_way(exits: dict[Hashable, bytes], slot: Slot) -> Way:
    """A whole value, since only all of it can show that it suits the case it was chosen for."""
    if len(slot.wanted) == 1 and (way := _whole_value(shortest(slot.wanted[0]), exits, slot)):
        return way
    kinds = [kind for kind in KINDS if gaps.OPENERS[kind] in exits]
    cases = [
        sorted([shortest_of_kind(wanted, kind) for kind in kinds if kind & wanted.allowed_kinds()], key=len)
        for wanted in slot.wanted
    ]
    ways: dict[bytes, State] = {}
    refused = []
    for texts in filter(None, cases):
        if way := next(filter(None, (_whole_value(text, exits, slot) for text in texts)), None):
            ways[way[0]] = way[1]
        else:
            refused.append(texts[0])
    counts_first = is_searching(slot)
    if ways:
        best = min(ways.items(), key=lambda way: _rank(way[0], way[1], counts_first))
        if not (refused and counts_first and _stalls(slot, best[1])):
            return best
    return _start_of_value(min(refused, key=len), exits, slot)


def _rest(following: State) -> Members:
    found = plans(following.follow) if isinstance(following, JsonState) else []
    return found[0] if found else []


def _rank(text: bytes, following: State, counts_first: bool) -> tuple[int, int]:
    rest = _rest(following)
    return len(rest) if counts_first else 0, len(text) + size_of(rest)


def _stalls(slot: Slot, following: State) -> bool:
    """Whether the container needs as many members after this one as it did before."""
    return len(_rest(following)) >= max(1, len(plans(owner_of(slot))[0]))


def _opened(text: bytes) -> tuple[str, bytes]:
    """The label of a value's opener, and the rest of the value."""
    if text is TOO_LONG:
        return "", b""
    if text[:1] in b'"[{':
        return text[:1].decode(), text[1:]
    return (text.decode(), b"") if text.isalpha() else (gaps.NUMBER, text)


def _after_opener(label: str, slot: Slot) -> State:
    """A root that other parsers follow has a number run beside them. A way is through the number alone."""
    return Slot.after(slot, label) if isinstance(slot, RootSlot) and label == gaps.NUMBER else slot[label]


def _whole_value(text: bytes, exits: dict[Hashable, bytes], slot: Slot) -> tuple[bytes, State] | None:
    label, rest = _opened(text)
    following = fed(_after_opener(label, slot), rest) if label in exits else None
    if following is None:
        return None
    if label == gaps.NUMBER:
        assert isinstance(following, Lexing | KeptNumber)
        more, following = _number_way(following)
        rest += more
    return exits[label] + rest, following


def _start_of_value(text: bytes, exits: dict[Hashable, bytes], slot: Slot) -> Way:
    """As much of a value as the options allow. They may ask for more keys, or for another order."""
    if text is TOO_LONG:
        raise ending_too_long()
    label, rest = _opened(text)
    state, read = _after_opener(label, slot), 0
    while read < len(rest) and (following := state.feed(rest[read : read + 1])):
        state, read = following, read + 1
    return exits[label] + rest[:read], state
