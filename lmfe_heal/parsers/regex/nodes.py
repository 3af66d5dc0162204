"""A pattern as it was written. What its classes and anchors mean is left to a dialect."""

from __future__ import annotations

import re
from typing import Literal, NamedTuple

# Plain ints: the operators of `re.RegexFlag` would take most of the time of a parse.
ASCII, DOTALL, IGNORECASE = int(re.ASCII), int(re.DOTALL), int(re.IGNORECASE)
MULTILINE, UNICODE, VERBOSE = int(re.MULTILINE), int(re.UNICODE), int(re.VERBOSE)

AnchorKind = Literal["^", "$", "A", "Z", "b", "B"]
Member = int | tuple[int, int] | str
r"""Of a class: a code point, the first and last of a range, or a name such as `.`, `\d` or `\P{Lu}`."""


class Atom(NamedTuple):
    """One character."""

    members: tuple[Member, ...]
    negated: bool
    flags: int


class Anchor(NamedTuple):
    kind: AnchorKind
    flags: int


class Series(NamedTuple):
    items: tuple[Node, ...]


class Choice(NamedTuple):
    options: tuple[Node, ...]


class Repeat(NamedTuple):
    body: Node
    least: int
    most: int
    greedy: bool


class Look(NamedTuple):
    body: Node
    behind: bool
    negated: bool


Node = Atom | Anchor | Series | Choice | Repeat | Look
