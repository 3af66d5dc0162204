"""The lexer states in a string that must stand in the source."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator
from itertools import islice, product
from typing import NamedTuple

from lmfe_heal.caching import SHARED, shared_cache
from lmfe_heal.parsers.engine.protocol import End, LexerState
from lmfe_heal.parsers.engine.tokens import Heads, Split, TokenTree
from lmfe_heal.parsers.engine.words import Words
from lmfe_heal.parsers.json_schema.quotes.index import BACKSLASH, MANY_WORDS, QUOTE, Prefix
from lmfe_heal.parsers.json_schema.quotes.tokens import MARKS, Stops, tokens_along, up_to
from lmfe_heal.parsers.json_schema.states.frames import TRIED, Closing, Text
from lmfe_heal.parsers.json_schema.states.kept_text import ALONE, ANY_NEW, SET_ITEM
from lmfe_heal.parsers.json_schema.string_lexeme import quoted, string_dfa
from lmfe_heal.parsers.regex.language import ANY

_UP_TO_MARK = up_to(MARKS)
_MARK = re.compile(rb'["\\]').search
_NEVER_ESCAPED = re.compile(r"[ !#-.0-\[\]-~]").sub
"""A model that wants another word would take the backslash as its way out, and never find back."""

starts_plainly = re.compile(rb"[0-9A-Za-z]").match
"""Tokenizers keep these bytes apart from punctuation, and they are never escaped."""

_SHORT_ESCAPES = dict(zip('"\\/\b\f\n\r\t', '"\\/bfnrt', strict=True))


class Usage(NamedTuple):
    """Where a quote stands."""

    outcome: Hashable
    """In a slot, its bit. In a set of scalars, what may stand in for its label in masks."""
    is_compared: bool
    any_escapes: bool

    def label_of(self, text: str) -> Hashable:
        if not self.is_compared:
            return self.outcome
        return (self.outcome, text) if type(self.outcome) is int else text.encode()


class Quoted(Text):
    __slots__ = ("prefix", "signature", "usage")

    def __init__(self, prefix: Prefix, usage: Usage) -> None:
        self.prefix = prefix
        self.usage = usage
        self.signature = None
        if len(prefix.words) > MANY_WORDS and (
            not prefix.quotes.excluded or (usage.is_compared and not _is_near_excluded(prefix))
        ):
            self.signature = prefix.quotes.name, prefix.window.name, prefix.read(), usage

    def tells_apart(self, tree: TokenTree) -> bool:
        return self.usage.is_compared and not tree.heads(string_dfa(ANY)).study(ALONE).is_usual

    def at(self, prefix: Prefix | None) -> Quoted | None:
        return Quoted(prefix, self.usage) if prefix else None

    def _label(self, prefix: Prefix) -> Hashable:
        return self.usage.label_of(prefix.text()) if self.usage.is_compared else self.usage.outcome

    def _exit_label(self, prefix: Prefix, head: bytes, heads: Heads) -> Hashable:
        if self.usage.outcome is ANY_NEW:
            horizon = SET_ITEM.after_word if starts_plainly(prefix.text()[0].encode()) else SET_ITEM
            if head not in heads.study(horizon).far_reaching:
                return ANY_NEW
        return self._label(prefix)

    def read(self, data: bytes) -> LexerState | End | None:
        mark = _MARK(data)
        if mark is None:
            return self.at(self.prefix.after(data))
        prefix, rest = self.prefix.after(data[: mark.start()]), data[mark.end() :]
        if prefix and mark[0] == b'"':
            return (self._label(prefix), rest) if prefix.is_whole() else None
        escape = self._escape(prefix) if prefix else None
        return escape.read(rest) if escape else None

    def _escape(self, prefix: Prefix) -> _Escape | None:
        characters = prefix.next_characters()
        if not self.usage.any_escapes:
            characters = _NEVER_ESCAPED("", characters)
        return _Escape(self, prefix, _escapes_of(characters)) if characters else None

    def split(self, tree: TokenTree) -> Split:
        tokens, past_window = tokens_along(self.prefix, tree, self._spread)
        onward: list[tuple[LexerState, TokenTree]] = [
            (Quoted(at, self.usage), rest) for at, rest in past_window
        ]
        exits: list[tuple[Hashable, TokenTree]] = []
        heads = tree.heads(_UP_TO_MARK)
        stops = heads.study(Stops)
        for text, before in stops.reached_from(self.prefix):
            if QUOTE in stops.after[text] and before.is_whole():
                closers, rest = heads.after(head := text + b'"')
                tokens += closers
                exits += [(self._exit_label(before, head, heads), rest)] if rest else ()
            if BACKSLASH in stops.after[text] and (escape := self._escape(before)):
                closers, rest = heads.after(text + b"\\")
                tokens += closers
                onward += [(escape, rest)] if rest else ()
        for lexer, rest in onward:
            inside, more = lexer.split(rest)
            tokens += inside
            exits += more
        return tokens, frozenset(exits)

    def _spread(self) -> int:
        # A text that is used up may make a later one longer too.
        return self.prefix.quotes.longest_ending() * (1 + self.usage.is_compared)

    def written(self) -> bytes:
        return self.prefix.text().encode()

    def closings(self, count: int) -> Iterator[Closing]:
        size, begun = self.prefix.size(), self.prefix.begun()
        for quote in islice(self.prefix.completed(), count if self.usage.is_compared else 1):
            yield quoted(quote[size:])[1 + begun :], self.usage.label_of(quote)

    def position(self) -> Hashable:
        return self.prefix.position(), self.usage


def _is_near_excluded(prefix: Prefix) -> bool:
    """Whether a usual token, which has no letter or digit before a closing quote, may finish such a text."""
    text = prefix.text()
    rests = [excluded[len(text) :] for excluded in prefix.quotes.excluded if excluded.startswith(text)]
    return prefix.is_within_character() or not all(any(map(str.isalnum, rest)) for rest in rests)


class _Escape(Text):
    """After a backslash. The label of each of the `spellings` is its character."""

    __slots__ = ("_before", "_quoted", "_spellings")

    def __init__(self, quoted: Quoted, before: Prefix, spellings: Words) -> None:
        self._quoted = quoted
        self._before = before
        self._spellings = spellings

    def _after(self, character: Hashable) -> Quoted:
        following = self._quoted.at(self._before.after_character(str(character)))
        assert following is not None
        return following

    def read(self, data: bytes) -> LexerState | End | None:
        found = self._spellings.read(data) if data else self._spellings
        if isinstance(found, tuple):
            return self._after(found[0]).read(found[1])
        return found and _Escape(self._quoted, self._before, found)

    def split(self, tree: TokenTree) -> Split:
        tokens, escaped = self._spellings.split(tree)
        exits: list[tuple[Hashable, TokenTree]] = []
        for character, rest in escaped:
            inside, more = self._after(character).split(rest)
            tokens += inside
            exits += more
        return tokens, frozenset(exits)

    def written(self) -> bytes:
        return self._before.text().encode()

    def closings(self, count: int) -> Iterator[Closing]:
        spellings = self._spellings
        for word in sorted(spellings.words, key=len)[:TRIED]:
            for ending, label in self._after(spellings.label_of(word)).closings(count):
                yield word[spellings.start :] + ending, label

    def position(self) -> Hashable:
        spellings = self._spellings
        begun = spellings.words[0][: spellings.start]
        return self._before.position(), self._quoted.usage, begun


@shared_cache(1024)
def _escapes_of(characters: str) -> Words:
    """Each way to escape each of them, less the first backslash."""
    by_spelling = {spelling: char for char in characters for spelling in _spellings(char)}
    SHARED.charge(400 + 100 * len(by_spelling))
    return Words(tuple(sorted(by_spelling)), 0, by_spelling.__getitem__, is_shared=False)


@shared_cache(8192)
def _spellings(char: str) -> list[bytes]:
    digits = char.encode("utf-16-be").hex(" ", 2).split()
    cases = [map("".join, product(*[{digit, digit.upper()} for digit in unit])) for unit in digits]
    found = ["u" + "\\u".join(units) for units in product(*cases)]
    return [spelling.encode() for spelling in (*found, *_SHORT_ESCAPES.get(char, ""))]
