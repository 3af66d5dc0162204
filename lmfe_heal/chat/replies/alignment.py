"""Compares renderings of a template, in pieces that never split a tag or a word."""

import re
from collections.abc import Iterable, Sequence
from itertools import takewhile

from lmfe_heal.parsers.combinators.markup import TAG

_PIECE = re.compile(rf"{TAG.pattern}|\w+|.", re.DOTALL)


class UnlearnableError(Exception):
    """Says what a template did that no format describes."""


def pieces(text: str) -> list[str]:
    return _PIECE.findall(text)


def shared_start(sequences: Iterable[Sequence[str]]) -> list[str]:
    columns = takewhile(lambda column: len(set(column)) == 1, zip(*sequences, strict=False))
    return [column[0] for column in columns]


def common_start(*texts: str) -> str:
    return "".join(shared_start(map(pieces, texts)))


def common_end(*texts: str) -> str:
    return "".join(shared_start(pieces(text)[::-1] for text in texts)[::-1])


def around(text: str, *words: str) -> list[str]:
    """What stands before, between and after some words, which come in this order."""
    parts = []
    for word in words:
        before, found, text = text.partition(word)
        if not found:
            raise UnlearnableError("a call is not written as its name and then each of its arguments")
        parts.append(before)
    return [*parts, text]


def without_start(text: str, start: str) -> str:
    """Whitespace around the start may differ."""
    rest = text.lstrip()
    return rest[len(start.strip()) :] if start.strip() and rest.startswith(start.strip()) else text
