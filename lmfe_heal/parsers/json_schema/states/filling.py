"""The members with which a token budget finishes a plain object."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Iterator
from itertools import chain, filterfalse, islice

from lmfe_heal.lazy import cached_property
from lmfe_heal.parsers.engine.protocol import MAX_ENDING
from lmfe_heal.parsers.engine.trial import tried
from lmfe_heal.parsers.json_schema.logic.constraints import Constraint
from lmfe_heal.parsers.json_schema.logic.key_regions import unused_keys
from lmfe_heal.parsers.json_schema.logic.objects import ObjectShape
from lmfe_heal.parsers.json_schema.logic.values import NOTHING_WRITTEN
from lmfe_heal.parsers.json_schema.states import runs
from lmfe_heal.parsers.json_schema.states.shortest import TOO_LONG, shortest
from lmfe_heal.parsers.json_schema.states.slots import lone_slot
from lmfe_heal.parsers.json_schema.states.style import Style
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
        self._shape = shape
        self._style = style
        self._regions = regions
        self._values: dict[Constraint, bytes] = {}
        self.is_usable = shape.least < MAX_ENDING // _PUNCTUATION
        """False once a short value has turned out to be one that the options don't allow as it stands."""
        self._required = {key.encode(): self._member(key) for key in sorted(shape.required)}
        self._sorted_required = sorted([quoted(key)[1:] for key in shape.required])
        self._spare: tuple[int, _Members] = 0, {}

    def _member(self, key: str) -> bytes:
        value = self._shape.value(key)
        if value not in self._values:
            check_time()
            text = shortest(value)
            if text is not TOO_LONG and not tried(lone_slot(value, self._style).start(), b":" + text):
                self.is_usable = False
            self._values[value] = text
        charge(150 + len(self._values[value]))
        return b"%b:%b" % (quoted(key), self._values[value])

    @cached_property
    def _named(self) -> dict[str, bytes]:
        """The declared members that may be left out, the shortest first."""
        keys = filter(self._shape.admits, filterfalse(self._shape.required.__contains__, self._shape.names))
        return dict(sorted([(key, self._member(key)) for key in keys], key=lambda pair: len(pair[1])))

    def _spares(self, count: int) -> _Members:
        """At least so many of the members that may be left out, if there are. They keep their order."""
        enough, members = self._spare
        if enough < count:
            names, enough = self._shape.names, 2 * count + 8
            invented = chain(*[unused_keys(region, names, NOTHING_WRITTEN) for region in self._regions])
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
        first, past = bisect_left(required, written), bisect_left(required, written + b"\xff")
        unused = filterfalse({key + b'"' for key in chain(*used)}.__contains__, required[first:past])
        yield from (key[len(written) :] for key in (unused if past - first > 8 else required[first:past]))
        yield from _rests(written, map(bytes.decode, self._spare_keys(used, spare)[0]))

    def named_closings(self, written: bytes) -> Iterator[bytes]:
        """What is left of the keys that may be left out and that start so, the cheapest first."""
        return _rests(written, iter(self._named))

    @cached_property
    def dearest(self) -> float:
        """A bound on the bytes of any member."""
        sizes: list[float] = [1 + len(text) for text in chain(self._required.values(), self._named.values())]
        for region in self._regions:
            key = next(unused_keys(region, self._shape.names, NOTHING_WRITTEN))
            value = len(self._member(key)) - len(quoted(key))
            sizes.append(_PUNCTUATION + value + (_TO_DIFFER if region is ANY else 8 + longest_ending(region)))
        return max(sizes, default=0) if self.is_usable else math.inf


def _rests(written: bytes, keys: Iterator[str]) -> Iterator[bytes]:
    return (text[len(written) :] for key in keys if (text := quoted(key)[1:]).startswith(written))
