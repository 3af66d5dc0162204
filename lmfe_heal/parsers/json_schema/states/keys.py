"""The keys that an object may take next, and how a token budget chooses among them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from heapq import nsmallest
from itertools import islice
from typing import NamedTuple

from lmfe_heal.parsers.engine.dfa import Counted, DfaState
from lmfe_heal.parsers.engine.protocol import Completion, Move, ending
from lmfe_heal.parsers.engine.trial import tried
from lmfe_heal.parsers.json_schema.logic.strings import TextShape
from lmfe_heal.parsers.json_schema.states.blocked import NOTHING_BLOCKED, Blocked
from lmfe_heal.parsers.json_schema.states.filling import Remainder
from lmfe_heal.parsers.json_schema.states.frames import TRIED, Closing, JsonFrame, Text
from lmfe_heal.parsers.json_schema.states.kept_text import KEY, NO_STAND_IN, KeptText
from lmfe_heal.parsers.json_schema.states.runs import Runs
from lmfe_heal.parsers.json_schema.states.shortest import plans, shortest
from lmfe_heal.parsers.json_schema.states.slots import Slot
from lmfe_heal.parsers.json_schema.states.spelling import dfa_avoiding
from lmfe_heal.parsers.json_schema.states.text import LandmarkWords, Part, accepted, without_quote
from lmfe_heal.parsers.json_schema.string_lexeme import quoted, string_dfa
from lmfe_heal.parsers.regex.language import ANY, Language
from lmfe_heal.parsers.regex.word_lists import one_of

ANY_KEY = string_dfa(ANY)

_KEYS_WEIGHED = 48


class Keys(NamedTuple):
    words: tuple[bytes, ...]
    """Those that need no escapes, each with its closing quote."""
    other_words: list[str]
    open: list[Counted]
    """For each allowed region of keys, its lexer state."""
    blocked: Blocked = NOTHING_BLOCKED

    def any(self) -> bool:
        return bool(self.words or self.other_words or self.open)

    def start(self, specials: Runs, frame: JsonFrame) -> Move:
        """After the opening quote."""
        parts: list[Part] = [*self.open]
        if self.other_words:
            parts.append(Counted(string_dfa(one_of(self.other_words)), 0, None, NO_STAND_IN))
        if self.words:
            parts.append(LandmarkWords(self.words, 0, without_quote, frame.is_shared))
        if not self.open and not self.other_words:
            return parts[0], (frame,)
        return KeptText(parts, specials, KEY, frame.label_of, frame.is_shared, b"", self.blocked), (frame,)


def open_keys(
    regions: Iterable[tuple[Language, str | None]], blocked: Callable[[], frozenset[str]]
) -> list[Counted]:
    """Each region comes with a key of it that is not special, if there is one."""
    found = []
    for region, key in regions:
        dfa: DfaState | None = ANY_KEY if region is ANY else dfa_avoiding(TextShape(region), blocked)
        if dfa is not None:
            found.append(Counted(dfa, 0, None, NO_STAND_IN if key is None else key.encode()))
    return found


def outside(regions: list[Language], names: Iterable[str]) -> Iterable[str]:
    """The names that need spelling out, as no allowed region holds them."""
    if not regions:
        return names
    return () if ANY in regions else (name for name in names if not any(r.matches(name) for r in regions))


class ObjectFrame(JsonFrame):
    """An open object, between its members or in a key."""

    __slots__ = ()

    def remainder(self) -> Remainder | None:
        """None where the rest of the object has to be searched for."""
        return None

    def likeness(self) -> Hashable:
        remainder = self.remainder()
        return (remainder.likeness(), self.gap) if remainder and remainder.filling.is_usable else None

    def most_added(self) -> float:
        remainder = self.remainder()
        return remainder.most_added() if remainder else super().most_added()

    def wanted_keys(self) -> Iterator[str]:
        """The keys that bring the end nearer, the best first. The options may forbid some of them here."""
        return (key for plan in plans(self.alternatives()) for key, _ in plan)

    def complete_gap(self, exits: dict[Hashable, bytes]) -> Completion:
        # All at once, which saves making the frames on the way.
        if (remainder := self.remainder()) and (text := remainder.text()):
            return exits['"'] + text[1:], ending(remainder.outcome)
        for key in self.wanted_keys():
            if move := tried(ending('"', self), quoted(key)[1:]):
                return exits['"'] + quoted(key)[1:], move
        return exits['"'], ending('"', self)

    def chosen_closings(self, lexer: Text) -> Iterable[Closing]:
        if (remainder := self.remainder()) and remainder.filling.is_usable:
            return remainder.closings(lexer)
        others = nsmallest(2 * TRIED, lexer.closings(_KEYS_WEIGHED), key=self._member_size)
        return dict([*islice(self.wanted_closings(lexer), TRIED), *others]).items()

    def wanted_closings(self, lexer: Text) -> Iterable[Closing]:
        written, keys = lexer.written(), (quoted(key)[1:] for key in self.wanted_keys())
        return accepted(lexer, (key[len(written) :] for key in keys if key.startswith(written)))

    def _member_size(self, closing: Closing) -> int:
        move = tried(ending(closing[1], self), b"")
        slot = move and move[1][-1]
        assert isinstance(slot, Slot)
        return len(closing[0]) + min([len(shortest(wanted)) for wanted in slot.wanted])
