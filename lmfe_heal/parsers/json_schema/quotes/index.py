"""The quotes of one shape, as sorted words that can be followed down a tree of tokens.

Each start has a *reach*, its last end. Any text from a start up to its reach can still become a quote, so
following the words leads to no dead end. A word holds only a window of that text, which slides on.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from codecs import utf_8_decode
from collections.abc import Hashable, Iterable, Iterator
from heapq import heapify, heappop, heapreplace
from itertools import chain, count, islice
from json.encoder import encode_basestring

from lmfe_heal.lazy import cached_property
from lmfe_heal.parsers.json_schema.quotes.ends import Run
from lmfe_heal.parsers.metering import check_time

QUOTE, BACKSLASH = b'"\\'

_WINDOW = 40
"""Characters."""

_SLIDE_AFTER = 20
"""Bytes. Few tokens then reach the end of a window."""

_NEEDS_ESCAPE = re.compile(r'["\x00-\x1f]')


def stopping(text: str) -> str:
    """The text with a backslash for each character that JSON must escape. A word stops there."""
    return _NEEDS_ESCAPE.sub(r"\\", text)


class Window:
    """What may follow the first `offset` characters from some starts, which agree in those.

    A word is UTF-8. It ends with `"` at its reach, with a backslash before an escape, or with the window.
    """

    __slots__ = ("name", "offset", "starts", "words")

    def __init__(self, text: str, reaches: dict[int, int], starts: Iterable[int], offset: int) -> None:
        self.offset, self.name = offset, object()
        by_word: dict[bytes, list[int]] = {}
        for start in starts:
            at, reach = start + offset, reaches[start]
            word = text[at : at + _WINDOW] if at + _WINDOW <= reach else text[at:reach] + '"'
            if "\\" in word:
                word = word[: word.index("\\") + 1]
            by_word.setdefault(word.encode(), []).append(start)
        self.starts, self.words = by_word, tuple(sorted(by_word))


class Quotes:
    """It is falsy if there are none."""

    def __init__(self, text: str, stopping: str, runs: dict[int, Run], least: int, reaches: dict[int, int]):
        self.text, self.stopping, self.runs, self.least, self.reaches = text, stopping, runs, least, reaches
        self.first_window = Window(stopping, reaches, reaches, 0)
        self.excluded: frozenset[str] = frozenset()
        self._whole: Quotes | None = None
        self._examples: list[str] = []
        self._shortened: tuple[dict[int, int | None], Quotes] | None = None

    @classmethod
    def of(cls, text: str, stopping: str, runs: dict[int, Run], least: int, most: int | None) -> Quotes:
        most = len(text) if most is None else most
        ends = ((start, run.last_end(start + least, start + most)) for start, run in runs.items())
        return cls(text, stopping, runs, least, {start: end for start, end in ends if end})

    def __bool__(self) -> bool:
        return bool(self.reaches)

    def start(self) -> Prefix:
        return Prefix(self, self.first_window, self.first_window.words, 0)

    def without(self, excluded: frozenset[str]) -> Quotes:
        """Most excluded texts begin a longer quote, and so change no word."""
        if not (excluded and self):
            return self
        shorter = {
            start: self._last_end_outside(start, excluded)
            for text in excluded
            for start in self._ending_as(text)
        }
        known = self._shortened
        if shorter and not (known and known[0] == shorter):
            reaches = {start: end for start, end in (self.reaches | shorter).items() if end}
            known = self._shortened = (
                shorter,
                Quotes(self.text, self.stopping, self.runs, self.least, reaches),
            )
        like, quotes = known[1] if known and shorter else self, object.__new__(Quotes)
        vars(quotes).update(vars(like), excluded=excluded, _whole=self)
        return quotes

    def _ending_as(self, text: str) -> list[int]:
        """The starts whose longest quote is this text."""
        prefix = self.start().after_text(text)
        return prefix.window.starts.get(prefix.read() + b'"', []) if prefix else []

    def _last_end_outside(self, start: int, excluded: frozenset[str]) -> int | None:
        end: int | None = self.reaches[start]
        while end and self.text[start:end] in excluded:
            end = self.runs[start].last_end(start + self.least, end - 1)
        return end

    def examples(self) -> Iterator[str]:
        """Each quote, the short first."""
        whole = self if self._whole is None else self._whole
        for index in count():
            known = whole._examples
            if index >= len(known):
                known = whole._examples = list(islice(whole.shortest(whole.reaches, 0), 4 * index + 64))
            if index >= len(known):
                return
            if known[index] not in self.excluded:
                yield known[index]

    def shortest(self, starts: Iterable[int], least: int) -> Iterator[str]:
        """Each quote of so many characters or more from these starts, the short first."""
        text, runs, reaches, least = self.text, self.runs, self.reaches, max(least, self.least)
        ends = ((start, runs[start].first_end(start + least)) for start in starts)
        queue = [(end - start, start) for start, end in ends if end and end <= reaches[start]]
        heapify(queue)
        seen = set(self.excluded)
        while queue:
            size, start = queue[0]
            if (quote := text[start : start + size]) not in seen:
                check_time()
                seen.add(quote)
                yield quote
            end = runs[start].first_end(start + size + 1)
            if end and end <= reaches[start]:
                heapreplace(queue, (end - start, start))
            else:
                heappop(queue)

    def longest_ending(self) -> int:
        """A bound on the bytes of JSON that finish a quote, after any start of one."""
        whole = self if self._whole is None else self._whole
        return (whole._widest_gap + max(map(len, self.excluded), default=0)) * whole.widest_character + 1

    @cached_property
    def _widest_gap(self) -> int:
        firsts = [(self.runs[start].first_end(start + self.least) or 0) - start for start in self.reaches]
        longest = max([reach - start for start, reach in self.reaches.items()], default=0)
        return min(longest, max(chain(firsts, *[run.gaps() for run in set(self.runs.values())]), default=0))

    @cached_property
    def widest_character(self) -> int:
        return max([len(encode_basestring(char).encode()) - 2 for char in set(self.text)], default=1)


class Prefix:
    """A start of some quotes: `depth` bytes of some words of a window. It may stop within a character."""

    __slots__ = ("depth", "quotes", "window", "words")

    def __init__(self, quotes: Quotes, window: Window, words: tuple[bytes, ...], depth: int) -> None:
        self.quotes = quotes
        self.window = window
        self.words = words
        self.depth = depth

    def read(self) -> bytes:
        """What it has read of the window."""
        return self.words[0][: self.depth]

    def after(self, data: bytes) -> Prefix | None:
        """`data` holds no quotation mark or backslash."""
        words = self.words
        text = words[0][: self.depth] + data
        first = bisect_left(words, text)
        if first < len(words) and words[first].startswith(text):
            if len(words) > 1:
                words = words[first : bisect_left(words, text + b"\xff", first)]
            if len(text) < _SLIDE_AFTER:
                return Prefix(self.quotes, self.window, words, len(text))
            return self._slid(words, text)
        if first and text.startswith(word := words[first - 1]):
            return self._slid((word,), word).after(text[len(word) :])
        return None

    def after_character(self, char: str) -> Prefix | None:
        if char >= " " and char not in '"\\':
            return self.after(char.encode(errors="surrogatepass"))
        text, size = self.quotes.text, self.size()
        starts = [s for s in self.window.starts.get(self.read() + b"\\", ()) if text[s + size] == char]
        return self._in_window(starts, size + 1, 0) if starts else None

    def after_text(self, text: str) -> Prefix | None:
        prefix: Prefix | None = self
        for char in text:
            prefix = prefix and prefix.after_character(char)
        return prefix

    def _slid(self, words: tuple[bytes, ...], read: bytes) -> Prefix:
        characters, size = utf_8_decode(read)
        starts = chain.from_iterable(map(self.window.starts.__getitem__, words))
        return self._in_window(starts, self.window.offset + len(characters), len(read) - size)

    def _in_window(self, starts: Iterable[int], offset: int, depth: int) -> Prefix:
        window = Window(self.quotes.stopping, self.quotes.reaches, starts, offset)
        return Prefix(self.quotes, window, window.words, depth)

    def size(self) -> int:
        """Its whole characters."""
        return self.window.offset + len(utf_8_decode(self.words[0][: self.depth])[0])

    def text(self) -> str:
        start = self.window.starts[self.words[0]][0]
        return self.quotes.text[start : start + self.size()]

    def position(self) -> Hashable:
        return self.quotes, self.window.starts[self.words[0]][0], self.window.offset, self.depth

    def is_within_character(self) -> bool:
        return self.words[0][self.depth] & 0xC0 == 0x80

    def _forks(self) -> Iterator[tuple[bytes, bytes]]:
        """Each next character or mark, with one word that has it."""
        words, depth, index = self.words, self.depth, 0
        while index < len(words):
            word = words[index]
            lead = word[depth]
            past = depth + (1 if lead < 0x80 else 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4)
            yield word[depth:past], word
            index = bisect_left(words, word[:past] + b"\xff", index + 1)

    def is_whole(self) -> bool:
        """Whether a quote may end here. Starts that have the same next character agree on that."""
        quotes, starts = self.quotes, self.window.starts
        if self.is_within_character() or (size := self.size()) < quotes.least:
            return False
        for _, word in self._forks():
            start = starts[word][0]
            if quotes.runs[start].first_end(start + size) == start + size:
                return not quotes.excluded or quotes.text[start : start + size] not in quotes.excluded
        return False

    def next_characters(self) -> str:
        if self.is_within_character():
            return ""
        found = ""
        for char, word in self._forks():
            if char[0] == BACKSLASH:
                text, size = self.quotes.text, self.size()
                found += "".join(sorted({text[start + size] for start in self.window.starts[word]}))
            elif char[0] != QUOTE:
                found += char.decode()
        return found

    def endings(self) -> Iterator[tuple[bytes, str]]:
        """The JSON that finishes each quote, with that quote. The short come first."""
        quotes, size, read = self.quotes, self.size(), self.read()
        begun = len(read) - utf_8_decode(read)[1]
        if self.is_whole():
            yield b'"', self.text()
        starts = chain.from_iterable(map(self.window.starts.__getitem__, self.words))
        for quote in quotes.shortest(starts, size + 1) if size or begun else quotes.examples():
            yield encode_basestring(quote[size:]).encode()[1 + begun :], quote
