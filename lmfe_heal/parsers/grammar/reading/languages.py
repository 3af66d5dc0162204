"""Languages for llguidance's terminals, which a pattern can't express."""

from collections.abc import Iterable

from lmfe_heal.parsers.grammar.lexing.programs import NO_MAXIMUM
from lmfe_heal.parsers.regex import charset
from lmfe_heal.parsers.regex.language import EMPTY, END, Context, Front, Language, tidy
from lmfe_heal.parsers.regex.lengths import ENDLESS, between
from lmfe_heal.parsers.regex.sharing import interned


class _Then(Language):
    __slots__ = ("first", "second")

    def __init__(self, first: Language, second: Language) -> None:
        super().__init__(between(first.lengths.least + second.lengths.least, ENDLESS), plain=False)
        self.first, self.second = first, second

    def parts(self, context: Context) -> Iterable[Language | Front]:
        accepts_empty, moves = self.first.front()
        front = Front(False, tidy([(chars, concatenated(rest, self.second)) for chars, rest in moves]))
        return (front, self.second) if accepts_empty else (front,)


def concatenated(first: Language, second: Language) -> Language:
    if EMPTY in (first, second):
        return EMPTY
    return second if first is END else first if second is END else interned(_Then, first, second)


class _Rounds(Language):
    __slots__ = ("body", "least", "most")

    def __init__(self, body: Language, least: int, most: int) -> None:
        super().__init__(between(0, ENDLESS), plain=False)
        self.body, self.least, self.most = body, least, most

    def parts(self, context: Context) -> Iterable[Front]:
        accepts_empty, moves = self.body.front()
        least = 0 if accepts_empty else self.least
        others = repeated(self.body, max(least - 1, 0), self.most - (self.most < NO_MAXIMUM))
        return (Front(not least, tidy([(chars, concatenated(rest, others)) for chars, rest in moves])),)


def repeated(body: Language, least: int, most: int) -> Language:
    return interned(_Rounds, body, least, most) if most else END


class _Chunks:
    """Gives a long text a hash that costs nothing."""

    def __init__(self, chunks: list[str]) -> None:
        self.text, self.edges, offset = "".join(chunks), {0}, 0
        for chunk in chunks:
            self.edges.add(offset := offset + len(chunk))


class _Substrings(Language):
    """What goes on from any of some offsets in a text, to the edge of a chunk."""

    __slots__ = ("chunks", "offsets")

    def __init__(self, offsets: frozenset[int], chunks: _Chunks) -> None:
        super().__init__(between(0, len(chunks.text)), plain=False)
        self.offsets, self.chunks = offsets, chunks

    def parts(self, context: Context) -> Iterable[Front]:
        text, onward = self.chunks.text, dict[str, list[int]]()
        for offset in self.offsets - {len(text)}:
            onward.setdefault(text[offset], []).append(offset + 1)
        moves = [
            (charset.of_char(char), interned(_Substrings, frozenset(offsets), self.chunks))
            for char, offsets in onward.items()
        ]
        return (Front(not self.offsets.isdisjoint(self.chunks.edges), tidy(moves)),)


def substrings(chunks: list[str]) -> Language:
    """Any run of these chunks, and the empty text."""
    listed = _Chunks(chunks)
    return interned(_Substrings, frozenset(listed.edges), listed)
