"""Atomic groups and possessive repeats, rewritten with lookaheads where that is exact."""

from lmfe_heal.parsers.regex.lengths import ENDLESS
from lmfe_heal.parsers.regex.limits import spend
from lmfe_heal.parsers.regex.nodes import Atom, Choice, Look, Node, Repeat, Series

_MAX_OPTIONS = 32


def first_match(node: Node) -> Node | None:
    """A node that matches only what backtracking would try first, or None if no rule here gives one."""
    if _width(node) is not None:
        return node
    if isinstance(node, Series):
        *head, last = node.items
        tail = None if _width(Series(tuple(head))) is None else first_match(last)
        return None if tail is None else Series((*head, tail))
    if isinstance(node, Choice) and len(node.options) <= _MAX_OPTIONS:
        options: list[Node] = []
        for index, option in enumerate(node.options):
            first = first_match(option)
            if first is None:
                return None
            options.append(Series((_not_ahead(Choice(node.options[:index])), first)))
        return Choice(tuple(options))
    if isinstance(node, Repeat) and _width(node.body):
        if not node.greedy:
            return node._replace(most=node.least)
        stuck = Series((node, _not_ahead(node.body)))
        return stuck if node.most == ENDLESS else Choice((stuck, node._replace(least=node.most)))
    return None


def _not_ahead(node: Node) -> Look:
    return Look(node, behind=False, negated=True)


def _width(node: Node) -> int | None:
    """The length of every match, if they all have the same."""
    spend(0.1)
    if isinstance(node, Series):
        widths = [_width(item) for item in node.items]
        return None if None in widths else sum(filter(None, widths))
    if isinstance(node, Choice):
        distinct = set(map(_width, node.options))
        return distinct.pop() if len(distinct) == 1 else None
    if isinstance(node, Repeat):
        width = _width(node.body)
        return width * node.least if width is not None and (width == 0 or node.least == node.most) else None
    return int(isinstance(node, Atom))
