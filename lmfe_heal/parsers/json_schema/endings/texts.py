"""The ways to close a string or a key that has been begun."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from heapq import nsmallest
from itertools import islice

from lmfe_heal.parsers.endings import Way, landmarks, ways_to_end
from lmfe_heal.parsers.json_schema.endings.containers import OpenObject, wanted_keys
from lmfe_heal.parsers.json_schema.endings.values import quoted, shortest
from lmfe_heal.parsers.json_schema.states.kept_text import KeptText
from lmfe_heal.parsers.json_schema.states.lexing import JsonState, Lexing
from lmfe_heal.parsers.json_schema.states.plain_objects import _PlainObject
from lmfe_heal.parsers.json_schema.states.runs import holds
from lmfe_heal.parsers.json_schema.states.slots import Slot
from lmfe_heal.parsers.json_schema.states.text import Body, Overlap, Text, Words
from lmfe_heal.parsers.protocol import State
from lmfe_heal.parsers.regex.endings import rests, short_words

_TRIED = 3
"""How many words of one set are followed to the end of the document."""

_KEYS_WEIGHED = 48

_Closing = tuple[bytes, State]


@ways_to_end.register(Text)
@ways_to_end.register(KeptText)
def text_ways(state: JsonState) -> Iterable[Way]:
    follow = state.follow
    ways: list[_Closing] = []
    if isinstance(follow, OpenObject):
        written = state.raw if isinstance(state, KeptText) else _start_of(state)
        keys = (quoted(key)[1:] for key in wanted_keys(follow))
        closings = (key[len(written) :] for key in keys if key.startswith(written))
        ways += islice(_accepted(state, closings), _TRIED)
        if ways and isinstance(follow, _PlainObject):
            return ways[:1]  # That key has to be written anyway.
    for part in _parts(state):
        ways += _word_ways(state, part) if isinstance(part, Words) else _body_ways(state, part)
    return dict(ways).items()


def _start_of(state: JsonState) -> bytes:
    assert isinstance(state, Words)
    return state.words[0][: state.start]


def _parts(state: JsonState) -> Iterator[Words | Body]:
    if isinstance(state, KeptText | Overlap):
        for part in state.parts:
            yield from _parts(part)
    elif isinstance(state, Lexing):
        yield Body(state.lexeme, 0, None, None, state.follow)
    else:
        assert isinstance(state, Words | Body)
        yield state


def _accepted(state: State, closings: Iterable[bytes]) -> Iterator[_Closing]:
    return ((closing, following) for closing in closings if (following := state.feed(closing)))


def _word_ways(state: JsonState, part: Words) -> Iterable[_Closing]:
    is_key = isinstance(state.follow, OpenObject)
    words = nsmallest(_KEYS_WEIGHED if is_key else _TRIED, part.words, key=len)
    ways = _accepted(state, [word[part.start :] for word in words])
    return nsmallest(_TRIED, ways, key=_member_size) if is_key else ways


def _member_size(way: _Closing) -> int:
    closing, member = way
    assert isinstance(member, JsonState)
    assert isinstance(member.follow, Slot)
    return len(closing) + min([len(shortest(wanted)) for wanted in member.follow.wanted])


def _body_ways(state: JsonState, part: Body) -> Iterator[_Closing]:
    for start, language, least, most in rests(part.lexeme, part.least, part.most)[:_TRIED]:
        closings = (start + quoted(word)[1:] for word in short_words(language, least, most))
        if not isinstance(state, KeptText):
            yield from _accepted(state, islice(closings, 1))
            continue
        # A special text may be refused, or be dear to go on from. Any other is as good as the next.
        ways = _accepted(state, islice(closings, sum(map(len, state.specials)) + _TRIED))
        for closing, following in islice(ways, _TRIED):
            yield closing, following
            text = state.raw + closing[:-1]
            if part.label is not None and b"\\" not in text and not holds(state.specials, text):
                break


@landmarks.register
def _(state: KeptText) -> tuple[bytes, ...]:
    raw, found = state.raw, set[bytes]()
    for run in state.specials:
        found.update(run[bisect_left(run, raw) : bisect_left(run, raw + b"\xff")])
    return tuple(sorted([special[len(raw) :] for special in found]))
