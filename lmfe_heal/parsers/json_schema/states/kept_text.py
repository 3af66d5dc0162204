"""A string or key whose text matters afterwards: a key may not come twice, nor an item of a set.

Its mask is still a shared one. What follows is the same for all texts but a few *special* ones, so only
the tokens that would close the string on one of those are looked at singly.
"""

from __future__ import annotations

import json
import re
from bisect import bisect_left
from collections.abc import Iterable
from typing import NamedTuple

from lmfe_heal.caching import charge
from lmfe_heal.parsers.json_schema.states.lexing import Follow, JsonState
from lmfe_heal.parsers.json_schema.states.runs import Runs
from lmfe_heal.parsers.json_schema.states.text import Body, Text
from lmfe_heal.parsers.protocol import Memo, State
from lmfe_heal.parsers.tokens import Tokens, TokenTree

_NO_HEADS: frozenset[bytes] = frozenset()


class _Heads(NamedTuple):
    """The ways in which tokens close the string."""

    by_text: dict[bytes, frozenset[bytes]]
    texts: list[bytes]
    far_reaching: frozenset[bytes]
    all: frozenset[bytes]
    closes_object: bool
    """Whether, after a key, some token may go on to close the object."""


def _unescaped(raw: bytes) -> bytes | None:
    """None if `raw` starts or stops within an escape. It may do so within a UTF-8 character."""
    if b"\\" not in raw:
        return raw
    try:
        text: str = json.loads(f'"{raw.decode(errors="surrogateescape")}"')
        return text.encode(errors="surrogateescape")
    except ValueError:
        return None


class Place:
    """Where a kept text stands. That decides how far a token must go on before any text can matter to it:
    into a later key or string that must differ from this one."""

    def __init__(self, far: bytes) -> None:
        self._far = re.compile(far, re.DOTALL).search

    def __call__(self, heads: Iterable[tuple[bytes, Iterable[bytes]]]) -> _Heads:
        by_text: dict[bytes, frozenset[bytes]] = {}
        far_reaching, every, closes_object = [], [], False
        for head, rests in heads:
            every.append(head)
            text = _unescaped(head[:-1])
            if text is not None:
                by_text[text] = by_text.get(text, _NO_HEADS) | {head}
            if any(map(self._far, rests)):
                far_reaching.append(head)
            closes_object = closes_object or any(map(_PAST_OBJECT, rests))
        return _Heads(by_text, sorted(by_text), frozenset(far_reaching), frozenset(every), closes_object)


KEY = Place(rb':.*,.*".')
ITEM = Place(rb',.*".')
MEMBER = Place(rb'}.*,.*".')
ALONE = Place(rb"(?!)")
"""For a text that is only compared with what came before."""

_PAST_OBJECT = re.compile(rb":.*\}", re.DOTALL).search


class KeptText(JsonState):
    """The label of a `Body` in `parts` leads to what follows any of its texts but the `specials`, which are
    UTF-8. It is None where no such thing holds."""

    __slots__ = ("parts", "place", "raw", "specials")

    def __init__(self, parts: list[Text], raw: bytes, specials: Runs, place: Place, follow: Follow) -> None:
        charge(len(raw))
        self.parts = parts
        self.raw = raw
        self.specials = specials
        self.place = place
        self.follow = follow

    def feed(self, data: bytes) -> State | None:
        parts = []
        for part in self.parts:
            result = part.read(data)
            if isinstance(result, tuple):
                read = result[0]
                raw = self.raw + data[: read - 1]
                state = self.follow.after_text(json.loads(b'"%b"' % raw) if b"\\" in raw else raw.decode())
                return state if state is None or read == len(data) else state.feed(data[read:])
            if result is not None:
                parts.append(result)
        return KeptText(parts, self.raw + data, self.specials, self.place, self.follow) if parts else None

    def tokens(self, tree: TokenTree, memo: Memo) -> Tokens:
        tokens: Tokens = ()
        for part in self.parts:
            if not isinstance(part, Body):
                tokens += part.tokens(tree, memo)
                continue
            split = part.split(tree)
            index = split.study(self.place)
            heads = index.all if part.label is None else self._special_heads(index)
            if heads:
                for head in heads:
                    state = self.feed(head)
                    if state is not None:
                        closers, rest = split.heads()[head]
                        tokens += closers if rest is None else closers + state.remembered_tokens(rest, memo)
                split = split.without(heads)
            tokens += split.inside
            for _, rest in split.exits:
                after = self.follow[part.label] if index.closes_object else self.follow.stand_in(part.label)
                tokens += after.remembered_tokens(rest, memo)
        return tokens

    def _special_heads(self, index: _Heads) -> frozenset[bytes]:
        by_text, texts, heads, every, _ = index
        text = _unescaped(self.raw)
        if text is None:
            return every
        # Both are sorted, and they seldom meet, so each is searched for the other's next.
        for run in self.specials:
            at = bisect_left(run, text)
            while at < len(run) and run[at].startswith(text):
                rest = run[at][len(text) :]
                next_head = bisect_left(texts, rest)
                if next_head == len(texts):
                    break
                if texts[next_head] == rest:
                    heads |= by_text[rest]
                at = bisect_left(run, text + texts[next_head], at + 1)
        return heads
