"""The starts of a text that are *blocked*: a set's items or an object's keys have used up all their words.

They are kept up to date as texts are taken. So the DFA stays the shape's own, whose masks are shared, and the
few tokens that reach a blocked start are taken out of those.
"""

from __future__ import annotations

import codecs
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from json.decoder import scanstring  # type: ignore[attr-defined]
from typing import NamedTuple

from lmfe_heal.caching import shared_cache
from lmfe_heal.parsers.engine.dfa import Counted, DfaState
from lmfe_heal.parsers.engine.tokens import Texts, Tokens, TokenTree
from lmfe_heal.parsers.json_schema.logic.strings import TextShape
from lmfe_heal.parsers.json_schema.states import runs
from lmfe_heal.parsers.regex.language import Language

WORDY = re.compile(rb"[0-9A-Za-z\x80-\xff]").match
"""Tokenizers keep these bytes apart from punctuation."""

SHORT = 4
"""Blocked starts of up to this length are within the reach of many tokens."""

_LONGEST_ESCAPE = len(r"\ud83d\ude00")
_WHOLE_ESCAPES = re.compile(rb"(?:[^\\]+|\\[^u]|\\u(?![dD][89abAB])....|\\u....\\u....)*").match


def decoded(raw: bytes) -> tuple[str, bytes]:
    """The characters in a string's body so far, and the bytes of one that is unfinished."""
    whole = _WHOLE_ESCAPES(raw)[0] if b"\\" in raw else raw  # type: ignore[index]
    text, size = codecs.utf_8_decode(whole)
    return scanstring(text + '"', 0)[0] if "\\" in text else text, raw[size:]


class Blocked(NamedTuple):
    """Whatever a blocked start can grow into is blocked too, so a text is looked for only at its length."""

    by_length: dict[int, runs.Runs]
    """In UTF-8, by their number of characters."""
    version: object = None
    """Another object after each change that a usual token may notice from outside the text: a short start was
    blocked, or a text was taken that does not start `WORDY`."""
    reach: int = 0
    """The length of the shortest one that is not short."""

    def holds(self, text: str) -> bool:
        return runs.holds(self.by_length.get(len(text), ()), text.encode())

    def plus(self, text: str) -> Blocked:
        length = len(text)
        by_length = {**self.by_length, length: runs.plus(self.by_length.get(length, ()), text.encode())}
        if length <= SHORT:
            return Blocked(by_length, object(), self.reach)
        return Blocked(by_length, self.version, min(length, self.reach or length))

    def renewed(self) -> Blocked:
        return Blocked(self.by_length, object(), self.reach)

    def after(self, text: str, shapes: list[TextShape], taken: runs.Runs) -> Blocked:
        """`taken` has just got this text. Shapes that can't be used up may be left out, if all are such."""
        blocked = self if WORDY(text[:1].encode()) else self.renewed()
        parents = [shape.language.after(text[:-1]) for shape in shapes]
        for length in range(len(text), -1, -1) if shapes else ():
            start = text[:length]
            for shape, parent in zip(shapes, parents, strict=True):
                rest = (
                    parent.after(start[len(text) - 1 :])
                    if length >= len(text) - 1
                    else shape.language.after(start)
                )
                if blocked._has_word(shape, rest, start, taken):
                    return blocked
            blocked = blocked if blocked.holds(start) else blocked.plus(start)
        return blocked

    def _has_word(self, shape: TextShape, rest: Language, start: str, taken: runs.Runs) -> bool:
        least, room = shape.least - len(start), None if shape.most is None else shape.most - len(start)
        if room is not None and room < 0:
            return False
        for chars, target in rest.front().moves if room != 0 else ():
            if target.fits(max(0, least - 1), room and room - 1):
                # Items often count up, and so leave the last characters free.
                codes = (
                    code for low, high in [*chars.ranges()][::-1] for code in range(high - 1, low - 1, -1)
                )
                if not all(self.holds(start + chr(code)) for code in codes):
                    return True
        return least <= 0 and rest.accepts_empty and not runs.holds(taken, start.encode())

    def leaves_open(self, part: Counted, raw: bytes) -> bool:
        """Whether a word is left after this start of a string, which has led to `part`."""
        text, unfinished = decoded(raw)
        if not unfinished or len(text) + 1 not in self.by_length:
            return not self.holds(text)
        for more in _next_bytes(part.dfa):
            following = part.read(more)
            if isinstance(following, Counted) and self.leaves_open(following, raw + more):
                return True
        return False

    def reached(
        self, raw: bytes, tree: TokenTree, tokens: Tokens
    ) -> Iterator[tuple[Texts, list[bytes], list[bytes]]]:
        """The tokens that end on a blocked start, and those that stop in the last character of one."""
        text, unfinished = decoded(raw)
        start = text.encode()
        for length, known in self.by_length.items():
            more = length - len(text)
            if more <= 0 or not runs.begins_any(known, start):
                continue
            if texts := tree.texts(tokens, more, more + _LONGEST_ESCAPE * bool(unfinished)):
                whole, cut = texts.study(_by_characters, unfinished, more)
                ends = [end for end in cut if runs.begins_any(known, start + end)]
                yield texts, _on_any(whole, known, start), [text for end in ends for text in cut[end]]


NOTHING_BLOCKED = Blocked({})

_Spellings = dict[bytes, list[bytes]]


def _by_characters(texts: Iterable[bytes], unfinished: bytes, count: int) -> tuple[_Spellings, _Spellings]:
    """The texts that make so many characters, and those that stop in the last, by their whole characters."""
    whole: _Spellings = {}
    cut: _Spellings = {}
    for text in texts:
        try:
            characters, rest = decoded(unfinished + text)
            if len(characters) + bool(rest) == count:
                (cut if rest else whole).setdefault(characters.encode(), []).append(text)
        except ValueError:  # It closes the string, or is what a token leaves at some other place.
            continue
    return whole, cut


def _on_any(spellings: _Spellings, known: runs.Runs, start: bytes) -> list[bytes]:
    ends: list[bytes] = []
    for run in known if spellings else ():
        first, past = bisect_left(run, start), bisect_left(run, start + b"\xff")
        if past - first > 4 * len(spellings):
            ends += [end for end in spellings if runs.holds((run,), start + end)]
        else:
            ends += spellings.keys() & ([word[len(start) :] for word in run[first:past]] if start else run)
    return [text for end in ends for text in spellings[end]]


@shared_cache(1024)
def _next_bytes(state: DfaState) -> list[bytes]:
    """The ways on inside a character, each as far as there is little choice."""
    found: list[bytes] = []
    for byte in sorted(state.initials(), reverse=True):
        target = state.step(byte)
        onward = [b""] if target is None or target.counts else _next_bytes(target)
        found += [bytes((byte,)) + more for more in (onward if len(onward) <= 16 - len(found) else [b""])]
    return found
