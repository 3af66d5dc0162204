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

from lmfe_heal.parsers.json_schema.states.lexing import Follow, JsonState
from lmfe_heal.parsers.json_schema.states.text import Body, Text
from lmfe_heal.parsers.protocol import Memo, State
from lmfe_heal.parsers.tokens import Split, Tokens, TokenTree

_NO_HEADS: frozenset[bytes] = frozenset()

# A token that goes on into another key or item can depend on this text, whatever it is.
_INTO_NEXT_KEY = re.compile(rb':.*,.*".', re.DOTALL)
_INTO_NEXT_STRING = re.compile(rb',.*".', re.DOTALL)


class _Heads(NamedTuple):
    """The ways in which tokens close the string."""

    by_text: dict[bytes, frozenset[bytes]]
    far_reaching: frozenset[bytes]
    all: frozenset[bytes]


def _unescaped(raw: bytes) -> bytes | None:
    """None if `raw` starts or stops within an escape. It may do so within a UTF-8 character."""
    if b"\\" not in raw:
        return raw
    try:
        text: str = json.loads(f'"{raw.decode(errors="surrogateescape")}"')
        return text.encode(errors="surrogateescape")
    except ValueError:
        return None


def _index(heads: Iterable[tuple[bytes, Iterable[bytes]]], far: re.Pattern[bytes]) -> _Heads:
    by_text: dict[bytes, frozenset[bytes]] = {}
    far_reaching, every = [], []
    for head, rests in heads:
        every.append(head)
        text = _unescaped(head[:-1])
        if text is not None:
            by_text[text] = by_text.get(text, _NO_HEADS) | {head}
        if any(map(far.search, rests)):
            far_reaching.append(head)
    return _Heads(by_text, frozenset(far_reaching), frozenset(every))


def _index_for_keys(heads: Iterable[tuple[bytes, Iterable[bytes]]]) -> _Heads:
    return _index(heads, _INTO_NEXT_KEY)


def _index_for_values(heads: Iterable[tuple[bytes, Iterable[bytes]]]) -> _Heads:
    return _index(heads, _INTO_NEXT_STRING)


class KeptText(JsonState):
    """The label of a `Body` in `parts` leads to what follows any of its texts but the `specials`, which are
    sorted UTF-8. It is None where no such thing holds."""

    __slots__ = ("is_key", "parts", "raw", "specials")

    def __init__(
        self, parts: list[Text], raw: bytes, specials: tuple[bytes, ...], is_key: bool, follow: Follow
    ) -> None:
        self.parts = parts
        self.raw = raw
        self.specials = specials
        self.is_key = is_key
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
        return KeptText(parts, self.raw + data, self.specials, self.is_key, self.follow) if parts else None

    def tokens(self, tree: TokenTree, memo: Memo) -> Tokens:
        tokens: Tokens = ()
        for part in self.parts:
            if not isinstance(part, Body):
                tokens += part.tokens(tree, memo)
                continue
            split = part.split(tree)
            heads = self._special_heads(split, part)
            if heads:
                for head in heads:
                    state = self.feed(head)
                    if state is not None:
                        closers, rest = split.heads()[head]
                        tokens += closers if rest is None else closers + state.remembered_tokens(rest, memo)
                split = split.without(heads)
            tokens += split.inside
            for _, rest in split.exits:
                tokens += self.follow[part.label].remembered_tokens(rest, memo)
        return tokens

    def _special_heads(self, split: Split, part: Body) -> frozenset[bytes]:
        by_text, heads, every = split.study(_index_for_keys if self.is_key else _index_for_values)
        text = _unescaped(self.raw)
        if text is None or part.label is None:
            return every
        specials = self.specials
        first = bisect_left(specials, text)
        past = bisect_left(specials, text + b"\xff", first)
        if past - first <= len(by_text):
            for special in specials[first:past]:
                if special[len(text) :] in by_text:
                    heads |= by_text[special[len(text) :]]
        else:
            for rest, spellings in by_text.items():
                index = bisect_left(specials, text + rest, first, past)
                if index < past and specials[index] == text + rest:
                    heads |= spellings
        return heads
