"""The right side of a rule, in either notation."""

from __future__ import annotations

from dataclasses import dataclass

from lmfe_heal.parsers.combinators.nodes import Node
from lmfe_heal.parsers.metering import check_time
from lmfe_heal.parsers.regex.charset import CharSet
from lmfe_heal.parsers.regex.pieces import Piece


@dataclass(eq=False, slots=True)
class Name:
    name: str
    offset: int = 0


@dataclass(eq=False, slots=True)
class Series:
    items: list[Expression]


@dataclass(eq=False, slots=True)
class Choice:
    items: list[Expression]


@dataclass(eq=False, slots=True)
class Repeat:
    item: Expression
    least: int
    most: int


@dataclass(eq=False, slots=True)
class Lexed:
    """A terminal that has its symbol already."""

    symbol: int
    piece: Piece | None = None
    """Its texts, if it takes any of them wherever it stands. Then it can be part of a larger terminal."""
    may_be_empty: bool = False


Expression = str | CharSet | Node | Name | Series | Choice | Repeat | Lexed


def names_in(expression: Expression) -> set[str]:
    pending = [expression]
    for item in pending:
        check_time()
        if isinstance(item, Series | Choice | Repeat):
            pending += [item.item] if isinstance(item, Repeat) else item.items
    return {item.name for item in pending if isinstance(item, Name)}
