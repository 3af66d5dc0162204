"""Fixed text in which a vocabulary's special tokens may stand anywhere, as in a chat template."""

from __future__ import annotations

import re
from collections.abc import Collection

from lmfe_heal.caching import shared_cache
from lmfe_heal.parsers.combinators.free_text import Text, until_string, without
from lmfe_heal.parsers.combinators.leaves import Marker
from lmfe_heal.parsers.combinators.nodes import Node, keeping
from lmfe_heal.parsers.combinators.places import Bound, Place, Scope
from lmfe_heal.parsers.combinators.transcripts import Chain, one_of
from lmfe_heal.parsers.metering import check_time
from lmfe_heal.parsers.regex.schema_pattern import language_of

MAX_SPACE = 8
_LONGEST_NAME = 48
_MOST_SPARE_TAGS = 12

TAG = re.compile(r"<[^<>\n]+>|\[/?[A-Z_ ]+\]")
# A space before a word is part of the wording, as in `<invoke name=`.
_LAYOUT = re.compile(r"(?! \w)([ \t\r\n]+)")


class Markup(Node):
    """Unless it `is_exact`, its whitespace stands for any of a little length, or for none."""

    def __init__(self, text: str, *, is_exact: bool = False) -> None:
        self.text = text
        self.is_exact = is_exact
        self.markers = _possible_names(text)
        self.may_be_empty = not (text if is_exact else text.strip())

    def enter(self, then: Place, scope: Scope) -> Place:
        names = self.markers.intersection(scope.special_tokens)
        return _spelt(self.text, names, self.is_exact).enter(then, scope)

    def measure(self) -> Bound:
        return len(self.text.encode()), 0


class UntilMarkup(Markup):
    """Free text that does not spell the markup, and then the markup."""

    def __init__(self, text: str, max_tokens: int | None) -> None:
        super().__init__(text, is_exact=True)
        self._with_tokens = keeping(0, Text(without(text), max_tokens), Markup(text, is_exact=True))
        self._as_text = until_string(text, max_tokens)

    def enter(self, then: Place, scope: Scope) -> Place:
        is_text = self.markers.isdisjoint(scope.special_tokens)
        return (self._as_text if is_text else self._with_tokens).enter(then, scope)


class Ending(Node):
    """The last markup of an output, as far as its first end token. It may stop after any tag of `spare`."""

    def __init__(self, needed: str, spare: str = "") -> None:
        self._needed = needed
        self._text = needed + spare
        self.enders = _possible_names(self._text)
        self.may_be_empty = not needed.strip()

    def enter(self, then: Place, scope: Scope) -> Place:
        end = min([len(self._text), *[self._text.find(name) for name in scope.end_tokens & self.enders]])
        needed, spare = self._needed[:end], self._text[len(self._needed) : end]
        return _ending(needed, spare, self.enders.intersection(scope.special_tokens)).enter(then, scope)

    def measure(self) -> Bound:
        return len(self._text.encode()), 0


def first_tag(text: str) -> str:
    """As much of some markup as tells it from other text."""
    tag = TAG.search(text := text.strip())
    return text[: tag.end()] if tag else text


@shared_cache(512)
def _possible_names(text: str) -> frozenset[str]:
    """The whole of it, and each part that starts and ends with punctuation."""
    edges = [match.start() for match in re.finditer(r"[^\w ]", text)]
    names = {text} if text.strip() else set()
    for index, start in enumerate(edges):
        check_time()
        ends = () if text[start].isspace() else edges[index : index + _LONGEST_NAME]
        names.update([text[start : end + 1] for end in ends if 1 < end - start < _LONGEST_NAME])
    return frozenset(names)


def _pieces(text: str, names: Collection[str]) -> list[str]:
    """Plain text and names by turns."""
    longest_first = sorted(names, key=len, reverse=True)
    return re.split(f"({'|'.join(map(re.escape, longest_first))})", text) if names else [text]


@shared_cache(512)
def _spelt(text: str, names: frozenset[str], is_exact: bool) -> Node:
    plain = _exact if is_exact else _loose
    pieces = enumerate(_pieces(text, names))
    return Chain(*[Marker(piece) if index % 2 else plain(piece) for index, piece in pieces if piece])


def _exact(text: str) -> Node:
    """Unlike a `Literal`, it has states that all parsers share."""
    return Text(language_of(re.escape(text)))


def _loose(text: str) -> Node:
    pieces = _LAYOUT.split(text)
    parts = [
        rf"[ \t\r\n]{{0,{max(MAX_SPACE, len(piece))}}}" if index % 2 else re.escape(piece)
        for index, piece in enumerate(pieces)
    ]
    return Text(language_of("".join(parts)))


@shared_cache(64)
def _ending(needed: str, spare: str, names: frozenset[str]) -> Node:
    tags = [""]
    for index, piece in enumerate(_pieces(spare, names)):
        for part in [piece] if index % 2 else re.split("(?<=>)", piece):
            tags[-1] += part
            tags += [""] * part.endswith(">")  # It stops at the same places whatever the vocabulary.
    rest: Node = Chain()
    for tag in reversed(tags[:_MOST_SPARE_TAGS]):
        rest = Chain(_spelt(tag, names, False), rest)
        rest = one_of([rest, Chain()]) if tag.strip() else rest
    return Chain(_spelt(needed, names, False), rest)
