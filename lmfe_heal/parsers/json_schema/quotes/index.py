"""The index of the quotes that one string may be.

Each start has a *reach*, its last end. Any text from a start up to its reach can still become a quote, so
following the words leads to no dead end. A word holds only a window of that text, which slides on.
"""

from __future__ import annotations

from bisect import bisect_left
from codecs import utf_8_decode
from collections.abc import Hashable, Iterable, Iterator
from heapq import heapify, heappop, heapreplace
from itertools import chain, count, islice
from json.encoder import encode_basestring

from lmfe_heal.lazy import cached_property
from lmfe_heal.parsers.json_schema.quotes.ends import Run
from lmfe_heal.parsers.json_schema.quotes.windows import NEEDS_ESCAPE, WINDOW, Window
from lmfe_heal.parsers.metering import check_time

QUOTE, BACKSLASH = b'"\\'

MANY_WORDS = 32
"""Outputs often pass through a prefix of more words than this, so what is found for one is kept."""

_SLIDE_AFTER = WINDOW // 2
"""Bytes. Few tokens then reach the end of a window."""

_TEXTS_KEPT = 4096


class Quotes:
    """It is falsy if there are none."""

    def __init__(
        self,
        text: str,
        stopping: str,
        runs: dict[int, Run],
        least: int,
        reaches: dict[int, int],
        like: Quotes | None,
    ) -> None:
        """`like` is another index of the text, whose words it may share."""
        self.text, self.stopping, self.runs, self.least, self.reaches = text, stopping, runs, least, reaches
        self.first_window: Window = (
            like.first_window.changed(stopping, like.reaches, reaches)
            if like
            else Window.of(stopping, reaches, [*reaches], 0)
        )
        self.name = object()
        """The same for those that differ only in `excluded`."""
        self.excluded: frozenset[str] = frozenset()
        self.after_escapes: dict[tuple[bytes, str], Window] = {}
        self.next_characters: dict[bytes, str] = {}
        """These two are what `Prefix` has found in the first window. Later ones could pile up without end."""
        self._whole: Quotes | None = None
        self._examples: list[str] = []
        self._longest_at: dict[str, list[int]] = {}
        self._shortened: tuple[dict[int, int | None], Quotes] | None = None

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
                Quotes(self.text, self.stopping, self.runs, self.least, reaches, self),
            )
        like, quotes = known[1] if known and shorter else self, object.__new__(Quotes)
        vars(quotes).update(vars(like), excluded=excluded, _whole=self)
        return quotes

    def _ending_as(self, text: str) -> list[int]:
        """The starts whose longest quote is this text."""
        starts = self._longest_at.get(text)
        if starts is None:
            if len(self._longest_at) > _TEXTS_KEPT:
                self._longest_at.clear()
            prefix = self.start().after_text(text)
            starts = prefix.window.starts(prefix.read() + b'"') if prefix else []
        return self._longest_at.setdefault(text, starts)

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
        quotes, key = self.quotes, (self.read(), char)
        window = None if self.window.offset else quotes.after_escapes.get(key)
        if window is None:
            size = self.size()
            starts = [start for start in self._before_escapes() if quotes.text[start + size] == char]
            if not starts:
                return None
            window = Window.of(quotes.stopping, quotes.reaches, starts, size + 1)
            if not self.window.offset:
                quotes.after_escapes[key] = window
        return Prefix(quotes, window, window.words, 0)

    def _before_escapes(self) -> list[int]:
        return self.window.starts(self.read() + b"\\")

    def after_text(self, text: str) -> Prefix | None:
        prefix: Prefix | None = self
        for index, part in enumerate(NEEDS_ESCAPE.split(text)):
            if prefix and part:
                prefix = (
                    prefix.after_character(part)
                    if index % 2
                    else prefix.after(part.encode(errors="surrogatepass"))
                )
        return prefix

    def _slid(self, words: tuple[bytes, ...], read: bytes) -> Prefix:
        characters, size = utf_8_decode(read)
        quotes, starts = self.quotes, self.window.starts(words[0], words[-1])
        window = Window.of(quotes.stopping, quotes.reaches, starts, self.window.offset + len(characters))
        return Prefix(quotes, window, window.words, len(read) - size)

    def size(self) -> int:
        """Its whole characters."""
        return self.window.offset + len(utf_8_decode(self.words[0][: self.depth])[0])

    def begun(self) -> int:
        """The bytes that it has read of the next character."""
        return self.depth - utf_8_decode(self.read())[1]

    def text(self) -> str:
        start = self.window.some_start(self.words[0])
        return self.quotes.text[start : start + self.size()]

    def position(self) -> Hashable:
        return self.quotes, self.window.some_start(self.words[0]), self.window.offset, self.depth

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
        quotes = self.quotes
        if self.is_within_character() or (size := self.size()) < quotes.least:
            return False
        for _, word in self._forks():
            start = self.window.some_start(word)
            if quotes.runs[start].first_end(start + size) == start + size:
                return not quotes.excluded or quotes.text[start : start + size] not in quotes.excluded
        return False

    def next_characters(self) -> str:
        if len(self.words) <= MANY_WORDS or self.window.offset:
            return self._next_characters()
        known, read = self.quotes.next_characters, self.read()
        return known.get(read) or known.setdefault(read, self._next_characters())

    def _next_characters(self) -> str:
        if self.is_within_character():
            return ""
        found = ""
        for char, _ in self._forks():
            if char[0] == BACKSLASH:
                text, size = self.quotes.text, self.size()
                found += "".join(sorted({text[start + size] for start in self._before_escapes()}))
            elif char[0] != QUOTE:
                found += char.decode()
        return found

    def completed(self) -> Iterator[str]:
        """The quotes that start so, the short first."""
        if self.is_whole():
            yield self.text()
        if self.depth or self.window.offset:
            yield from self.quotes.shortest(
                self.window.starts(self.words[0], self.words[-1]), self.size() + 1
            )
        else:
            yield from self.quotes.examples()
