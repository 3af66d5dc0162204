"""The members with which a token budget finishes an object of one shape."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Hashable, Iterable, Iterator
from itertools import chain, filterfalse, islice
from typing import NamedTuple

from lmfe_heal.lazy import cached_property
from lmfe_heal.parsers.engine.protocol import MAX_ENDING
from lmfe_heal.parsers.engine.trial import tried
from lmfe_heal.parsers.json_schema.logic.key_regions import unused_keys
from lmfe_heal.parsers.json_schema.logic.objects import ObjectShape
from lmfe_heal.parsers.json_schema.logic.values import NOTHING_WRITTEN
from lmfe_heal.parsers.json_schema.states import runs
from lmfe_heal.parsers.json_schema.states.frames import TRIED, Closing, Text
from lmfe_heal.parsers.json_schema.states.shortest import TOO_LONG, shortest
from lmfe_heal.parsers.json_schema.states.slots import lone_slot
from lmfe_heal.parsers.json_schema.states.style import Style
from lmfe_heal.parsers.json_schema.states.text import accepted
from lmfe_heal.parsers.json_schema.string_lexeme import quoted
from lmfe_heal.parsers.metering import charge, check_time
from lmfe_heal.parsers.regex.language import ANY, Language
from lmfe_heal.parsers.regex.short_words import longest_ending

_PUNCTUATION = len(',"":')
_TO_DIFFER = 3

_Members = dict[bytes, bytes]
"""For each key, a short text of its member."""


class Filling:
    def __init__(self, shape: ObjectShape, style: Style, regions: list[Language]) -> None:
        self.shape = shape
        self._style = style
        self.regions = regions
        self.is_usable = shape.least < MAX_ENDING // _PUNCTUATION
        """False once a short value has turned out to be one that the options don't allow as it stands."""
        declared = shape.declared if style.declared_order else None
        order = dict.fromkeys([*(declared or ()), *sorted(shape.required)])
        self._required = {key.encode(): self._member(key) for key in order if key in shape.required}
        self._sorted_required = sorted([quoted(key)[1:] for key in shape.required])
        self._spare: tuple[int, _Members] = 0, {}

    def _member(self, key: str) -> bytes:
        value = self.shape.value(key)
        text, verdict = shortest(value), (Filling, self._style)
        if verdict not in value.derived:
            check_time()
            slot = lone_slot(value, self._style)
            value.derived[verdict] = text is TOO_LONG or tried(slot.start(), b":" + text) is not None
        self.is_usable &= value.derived[verdict]
        charge(150 + len(text))
        return b"%b:%b" % (quoted(key), text)

    @cached_property
    def _named(self) -> dict[str, bytes]:
        """The declared members that may be left out, the shortest first."""
        keys = filter(self.shape.admits, filterfalse(self.shape.required.__contains__, self.shape.names))
        return dict(sorted([(key, self._member(key)) for key in keys], key=lambda pair: len(pair[1])))

    def _spares(self, count: int) -> _Members:
        """At least so many of the members that may be left out, if there are. They keep their order."""
        enough, members = self._spare
        if enough < count:
            names, enough = self.shape.names, 2 * count + 8
            invented = chain(*[unused_keys(region, names, NOTHING_WRITTEN) for region in self.regions])
            members = {key.encode(): text for key, text in self._named.items()}
            members.update({key.encode(): self._member(key) for key in islice(invented, enough)})
            self._spare = enough, members
        return members

    def _spare_keys(self, used: runs.Runs, count: int) -> tuple[list[bytes], _Members]:
        if not count or not self.is_usable:
            return [], {}
        members = self._spares(count + sum(map(len, used)))
        return list(islice((key for key in members if not runs.holds(used, key)), count)), members

    def members(self, used: runs.Runs, with_required: bool, spare: int) -> list[bytes]:
        """The unused required members if asked, and so many others. Empty if it can't vouch for them."""
        keys, members = self._spare_keys(used, spare)
        found = list(map(members.__getitem__, keys))
        if with_required:
            unused = filterfalse(set(chain(*used)).__contains__, self._required)
            found[:0] = map(self._required.__getitem__, unused)
        return found if self.is_usable and len(keys) == spare else []

    def closings(self, written: bytes, used: runs.Runs, with_required: bool, spare: int) -> Iterator[bytes]:
        """What is left of the keys of those members that start so. Some required ones may be used."""
        required = self._sorted_required if with_required else []
        if self._style.declared_order:
            key = next(filterfalse(set(chain(*used)).__contains__, self._required))
            required = [quoted(key.decode())[1:]]
        first, past = bisect_left(required, written), bisect_left(required, written + b"\xff")
        unused = filterfalse({key + b'"' for key in chain(*used)}.__contains__, required[first:past])
        yield from (key[len(written) :] for key in (unused if past - first > 8 else required[first:past]))
        yield from _rests(written, map(bytes.decode, self._spare_keys(used, spare)[0]))

    def is_planned(self, key: bytes) -> bool:
        """Whether `members` may have given this key as a spare one."""
        return key in self._spare[1]

    def named_closings(self, written: bytes) -> Iterator[bytes]:
        """What is left of the keys that may be left out and that start so, the cheapest first."""
        return _rests(written, iter(self._named))

    @cached_property
    def dearest(self) -> float:
        """A bound on the bytes of any member."""
        sizes: list[float] = [1 + len(text) for text in chain(self._required.values(), self._named.values())]
        for region in self.regions:
            key = next(unused_keys(region, self.shape.names, NOTHING_WRITTEN))
            value = len(self._member(key)) - len(quoted(key))
            sizes.append(_PUNCTUATION + value + (_TO_DIFFER if region is ANY else 8 + longest_ending(region)))
        return max(sizes, default=0) if self.is_usable else math.inf


class Remainder(NamedTuple):
    """What an open object still needs."""

    filling: Filling
    used: runs.Runs
    size: int
    missing: int
    """How many required keys are still to come."""
    outcome: int

    def _spare(self) -> int:
        """How many keys it needs besides the required ones."""
        return max(0, self.filling.shape.least - self.size - self.missing)

    def text(self) -> bytes:
        """One member or more, and the closer. Empty if the filling can't vouch for them."""
        members = self.filling.members(self.used, bool(self.missing), self._spare() or int(not self.missing))
        return b"%b}" % b",".join(members) if members else b""

    def closings(self, lexer: Text) -> Iterable[Closing]:
        filling, written = self.filling, lexer.written()
        # A key that is wanted has to be written anyway.
        wanted = filling.closings(written, self.used, bool(self.missing), self._spare())
        if found := list(islice(accepted(lexer, wanted), 1)):
            return found
        named = islice(accepted(lexer, filling.named_closings(written)), TRIED)
        return dict([*named, *lexer.closings(1)]).items()

    def likeness(self) -> Hashable:
        filling, spare, most = self.filling, self._spare(), self.filling.shape.most
        # A key of the model's own saves the last of the spare members, and a comma asks for one more.
        last = filling.members(self.used, False, spare or int(not self.missing))[-1:]
        counts = self.missing, spare, 2 if most is None else most - self.size - self.missing
        saved = tuple(map(len, last) if filling.regions else last)
        return filling, self.outcome, self.size > 0, saved, *[min(count, 2) for count in counts]

    def most_added(self) -> float:
        """Under a pattern, a key may have to outgrow all the others to differ from them."""
        is_free = all(region is ANY for region in self.filling.regions)
        return self.filling.dearest + (0 if is_free else max(map(len, chain(*self.used)), default=0))


def _rests(written: bytes, keys: Iterator[str]) -> Iterator[bytes]:
    return (text[len(written) :] for key in keys if (text := quoted(key)[1:]).startswith(written))
