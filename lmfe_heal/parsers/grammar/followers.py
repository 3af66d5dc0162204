"""The textbook's FOLLOW sets, in bytes. A lexeme ends only before these, so few texts read two ways."""

from collections.abc import Collection

from lmfe_heal.parsers.grammar.rules import TOP, Grammar
from lmfe_heal.parsers.metering import check_time


def follow_sets(grammar: Grammar, first: dict[int, int], nullable: Collection[int], last: int) -> list[int]:
    """By symbol, the union of `first` over the terminals that may come next, and `last` if none need.
    One more set, at the end, is for the start of the text."""
    count = grammar.symbol_count
    starts = [first.get(symbol, 0) for symbol in range(count)]
    leads_to: list[list[int]] = [[] for _ in range(count)]
    for head, body in grammar.rules:
        for symbol in body:
            leads_to[symbol].append(head)
            if symbol not in nullable:
                break
    _spread(starts, leads_to)
    follow, leads_to = [0] * count, [[] for _ in range(count)]
    follow[TOP] = last
    for head, body in grammar.rules:
        after, is_last = 0, True
        for symbol in reversed(body):
            follow[symbol] |= after
            if is_last:
                leads_to[head].append(symbol)
            after = starts[symbol] | (after if symbol in nullable else 0)
            is_last = is_last and symbol in nullable
    _spread(follow, leads_to)
    return [*follow, starts[TOP]]


def _spread(sets: list[int], leads_to: list[list[int]]) -> None:
    pending = [symbol for symbol, bits in enumerate(sets) if bits]
    while pending:
        check_time()
        symbol = pending.pop()
        for other in leads_to[symbol]:
            if sets[symbol] & ~sets[other]:
                sets[other] |= sets[symbol]
                pending.append(other)
