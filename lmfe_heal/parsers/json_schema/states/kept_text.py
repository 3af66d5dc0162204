"""A string or key whose text matters afterwards: a key may not come twice, nor an item of a set.

Its mask is still a shared one. What follows is the same for all texts but a few *special* ones, so one text
*stands in* for the rest, and only the tokens that close the string on a special one are looked at singly.
"""

from __future__ import annotations

import json
import re
from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import filterfalse, islice
from typing import Any, NamedTuple

from lmfe_heal.parsers.engine.dfa import Counted
from lmfe_heal.parsers.engine.protocol import End, LexerState
from lmfe_heal.parsers.engine.tokens import Split, Tokens, TokenTree
from lmfe_heal.parsers.json_schema.states import runs
from lmfe_heal.parsers.json_schema.states.blocked import WORDY, Blocked
from lmfe_heal.parsers.json_schema.states.frames import TRIED, Closing, Text
from lmfe_heal.parsers.json_schema.states.text import Part, accepted

NO_STAND_IN = object()
"""The outcome of a part in which every text is special."""

ANY_NEW = object()
"""Stands in for an item of a set that has values to spare."""

_NO_HEADS: frozenset[bytes] = frozenset()


class HeadIndex(NamedTuple):
    """The ways in which tokens close the string."""

    by_text: dict[bytes, frozenset[bytes]]
    texts: list[bytes]
    far_reaching: frozenset[bytes]
    all: frozenset[bytes]
    is_usual: bool
    """Whether no token has a letter or a digit before its closing quote, nor reaches far. Tokenizers keep
    those apart from punctuation."""


def _unescaped(raw: bytes) -> bytes | None:
    """None if `raw` starts or stops within an escape. It may do so within a UTF-8 character."""
    if b"\\" not in raw:
        return raw
    try:
        text: str = json.loads(f'"{raw.decode(errors="surrogateescape")}"')
        return text.encode(errors="surrogateescape")
    except ValueError:
        return None


class Horizon:
    """How far a token must go on after a kept text before any text can matter to it: into a later key or
    string that must differ from this one."""

    def __init__(self, far: bytes, after_word: Horizon | None = None) -> None:
        self.after_word = after_word or self
        self._far = re.compile(far, re.DOTALL).search

    def __call__(self, heads: Iterable[tuple[bytes, Iterable[bytes]]]) -> HeadIndex:
        by_text: dict[bytes, frozenset[bytes]] = {}
        far_reaching, every = [], []
        for head, rests in heads:
            every.append(head)
            text = _unescaped(head[:-1])
            if text is not None:
                by_text[text] = by_text.get(text, _NO_HEADS) | {head}
            if any(map(self._far, rests)):
                far_reaching.append(head)
        is_usual = not far_reaching and not any(map(str.isalnum, b" ".join(by_text).decode(errors="ignore")))
        return HeadIndex(by_text, sorted(by_text), frozenset(far_reaching), frozenset(every), is_usual)


KEY = Horizon(rb':.*,.*".')
ITEM = Horizon(rb',.*".')
SET_ITEM = Horizon(rb',.*".', Horizon(rb',.*".*[0-9A-Za-z\x80-\xff]|(?:".*){6}'))
"""Among many values to spare, an item that starts `WORDY` matters only to another that does."""
MEMBER = Horizon(rb'}.*,.*".')
ALONE = Horizon(rb"(?!)")
"""For a text that is only compared with what came before."""


class KeptText(Text):
    """`raw` is the text so far, `specials` are UTF-8, and the outcome of a part is its stand-in's label."""

    __slots__ = ("blocked", "horizon", "is_shared", "label_of", "parts", "raw", "specials")

    def __init__(
        self,
        parts: list[Part],
        specials: runs.Runs,
        horizon: Horizon,
        label_of: Callable[[bytes], Hashable],
        is_shared: bool,
        raw: bytes = b"",
        blocked: Blocked | None = None,
    ) -> None:
        self.blocked = blocked if blocked and blocked.by_length else None
        self.parts = parts
        self.specials = specials
        self.horizon = horizon
        self.label_of = label_of
        # A text that the model invents is seldom seen again.
        self.is_shared = is_shared and (not raw or runs.begins_any(specials[:1], raw))
        self.raw = raw

    def read(self, data: bytes) -> LexerState | End | None:
        parts: list[Any] = []
        raw, blocked = self.raw + data, self.blocked
        for part in self.parts:
            result = part.read(data)
            if isinstance(result, tuple):
                text = _unescaped(self.raw + data[: -1 - len(result[1])])
                label = None if text is None else self.label_of(text)
                return None if label is None else (label, result[1])
            if result and not (blocked and type(result) is Counted and not blocked.leaves_open(result, raw)):
                parts.append(result)
        if not parts:
            return None
        horizon, part = self.horizon.after_word if WORDY(raw) else self.horizon, parts[0]
        if len(parts) == 1 and type(part) is Counted and part.outcome is not NO_STAND_IN:
            text = _unescaped(raw)
            if text is not None and not runs.begins_any(self.specials, text):
                return _NewText(part, raw, horizon, self.label_of)
        return KeptText(parts, self.specials, horizon, self.label_of, self.is_shared, raw, blocked)

    def split(self, tree: TokenTree) -> Split:
        tokens: Tokens = ()
        exits: list[tuple[Hashable, TokenTree]] = []
        for part in self.parts:
            if isinstance(part, Text):
                inside, others = part.split(tree)
                exits += others
            else:
                heads = tree.heads(part.dfa, part.least, part.most)
                index = heads.study(self.horizon)
                special = index.all if part.outcome is NO_STAND_IN else self._special_heads(index)
                for head, label in accepted(self, special) if special else ():
                    closers, rest = heads.after(head)
                    tokens += closers
                    exits += [(label, rest)] if rest else ()
                inside, others = heads.without(special)
                for _, rest in others:
                    exits.append((part.outcome, rest))
                if self.blocked:
                    for texts, dead, doubtful in self.blocked.reached(self.raw, tree, inside):
                        dead += filterfalse(self._stays, doubtful)
                        inside = texts.without(inside, dead, self._stays)
            tokens += inside
        return tokens, frozenset(exits)

    def _stays(self, data: bytes) -> bool:
        result = self.read(data)
        return result is not None and not (isinstance(result, tuple) and result[1])

    def _special_heads(self, index: HeadIndex) -> frozenset[bytes]:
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

    def written(self) -> bytes:
        return self.raw

    def closings(self, count: int) -> Iterator[Closing]:
        for part in self.parts:
            if isinstance(part, Text):
                yield from accepted(self, [text for text, _ in part.closings(count)])
                continue
            # A special text may be refused, or be dear to go on from. Any other is as good as the next.
            for texts in part.dfa.last_words(part.least, part.most):
                enough = islice(texts, sum(map(len, self.specials)) + TRIED)
                for closing, label in islice(accepted(self, enough), TRIED):
                    yield closing, label
                    text = self.raw + closing[:-1]
                    if not (part.outcome is NO_STAND_IN or b"\\" in text or runs.holds(self.specials, text)):
                        break

    def landmarks(self) -> tuple[bytes, ...]:
        raw, found = self.raw, set[bytes]()
        for run in self.specials:
            found.update(run[bisect_left(run, raw) : bisect_left(run, raw + b"\xff")])
        return tuple(sorted([special[len(raw) :] + b'"' for special in found]))

    def has_begun(self) -> bool:
        return bool(self.raw)

    def likeness(self) -> Hashable:
        # Landmarks go by bytes, so they miss a special text that has been begun with an escape.
        plain, escape, _ = self.raw.partition(b"\\")
        if escape and runs.begins_any(self.specials, _unescaped(self.raw) or plain):
            return None
        if any(isinstance(p, Text) or (p.most is not None and len(self.parts) > 1) for p in self.parts):
            return None
        parts: list[Any] = self.parts
        return self.horizon, bool(self.raw), *[(p.dfa, p.least, p.outcome is NO_STAND_IN) for p in parts]

    def ordinary_position(self) -> Hashable:
        text = _unescaped(self.raw)
        if not text or runs.begins_any(self.specials, text):
            return None
        return tuple([(part.position(), part.room()) for part in self.parts])


class _NewText(KeptText):
    """One that starts like no special text, and so has the masks of all others in its place."""

    __slots__ = ("signature",)

    blocked, is_shared, specials = None, False, ()

    def __init__(
        self, part: Counted, raw: bytes, horizon: Horizon, label_of: Callable[[bytes], Hashable]
    ) -> None:
        self.parts, self.raw, self.horizon, self.label_of = [part], raw, horizon, label_of
        self.signature = part.signature and (horizon, part.signature)

    def read(self, data: bytes) -> LexerState | End | None:
        part = self.parts[0].read(data)
        if type(part) is Counted:
            return _NewText(part, self.raw + data, self.horizon, self.label_of)
        return super().read(data)

    def tells_apart(self, tree: TokenTree) -> bool:
        part: Any = self.parts[0]
        heads = tree.heads(part.dfa, part.least, part.most)
        return part.tells_apart(tree) or bool(heads.study(self.horizon).far_reaching)

    def _special_heads(self, index: HeadIndex) -> frozenset[bytes]:
        return index.far_reaching

    def closings(self, count: int) -> Iterator[Closing]:
        part: Any = self.parts[0]
        yield from accepted(self, map(next, part.dfa.last_words(part.least, part.most)))
