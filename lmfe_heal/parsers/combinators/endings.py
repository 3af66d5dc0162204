"""How a combined output is finished, for a token budget, and where it stands, for a trace."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from weakref import WeakKeyDictionary

from lmfe_heal.parsers.combinators.choice import Choice, any_of
from lmfe_heal.parsers.combinators.free_text import UntilMarker
from lmfe_heal.parsers.combinators.leaves import Leaf, Literal, StateLexeme
from lmfe_heal.parsers.combinators.nodes import Either, Group, Node, Repeat
from lmfe_heal.parsers.combinators.places import Entry, Place, Round
from lmfe_heal.parsers.combinators.threads import AtSpecial, InLexeme, InLiteral
from lmfe_heal.parsers.endings import Way, landmarks, most_needed, ways_to_end
from lmfe_heal.parsers.json_schema.endings.values import number_ending
from lmfe_heal.parsers.places import place_of
from lmfe_heal.parsers.regex.lexemes import TextLexeme
from lmfe_heal.parsers.regex.parser import _CountedState

_Bound = tuple[float, float]
"""Bytes, and bytes more for each `[` or `{`."""

_bounds: WeakKeyDictionary[Node, _Bound] = WeakKeyDictionary()


@ways_to_end.register
def _(place: Place) -> Iterable[Way]:
    """It goes by the tree and not by the place's state, in which a repeat would offer rounds for ever."""
    if isinstance(place, Entry) and not place.leaf.may_be_empty:
        start = any_of([place.start()])
        assert start is not None
        return [(b"", start)]
    return [(b"", onward) for onward in (place.onward()[-1:] if isinstance(place, Round) else place.onward())]


@ways_to_end.register
def _(state: Choice) -> Iterable[Way]:
    ways: list[Way] = [(b"", document) for document in state.documents]
    for thread in state.threads:
        if isinstance(thread, InLiteral):
            ways.append((thread.text[thread.read :], thread.then))
        elif isinstance(thread, AtSpecial):
            ways.append((thread.name, thread.then))
        else:
            ways += [(text, thread.then) for text in _last_words(thread)]
    return ways


def _last_words(thread: InLexeme) -> Iterator[bytes | str]:
    if thread.tokens_left is not None:
        thread = thread.with_tokens_left(0)  # Its own limit may run out on the way.
    if thread.lexeme.label is not None and not thread.least:
        yield b""
    elif isinstance(thread.lexeme, TextLexeme | StateLexeme):
        yield from (text for text, _ in ways_to_end(_CountedState(thread.lexeme, thread.least, thread.most)))
    else:
        yield number_ending(thread.lexeme)[0]


@most_needed.register
def _(place: Place, openers: int) -> float:
    base, per_opener = _bound(place.scope.root)
    return base + per_opener * openers


@most_needed.register
def _(state: Choice, openers: int) -> float:
    states = [*state.documents, *[thread.then for thread in state.threads[:1]]]
    return max([most_needed(each, openers) for each in states], default=0)


def _bound(node: Node) -> _Bound:
    """Enough to finish the node from anywhere in it."""
    if node not in _bounds:
        _bounds[node] = _measure(node)
    return _bounds[node]


def _measure(node: Node) -> _Bound:
    if isinstance(node, Group | Either | Repeat):
        bases, slopes = zip((0.0, 0.0), *map(_bound, node.parts), strict=True)
        rounds = max(node.least, 1) if isinstance(node, Repeat) else 1
        return rounds * (max(bases) if isinstance(node, Either) else sum(bases)), max(slopes)
    if isinstance(node, Literal):
        return len(node.text), 0
    if isinstance(node, Leaf):
        base, deeper = (most_needed(node.alone(lenient=False), openers) for openers in (0, 1))
        return base, deeper - base if deeper > base else 0
    unfinished_character = 3 if isinstance(node, UntilMarker) else 0
    return unfinished_character + sum([len(name.encode()) for name in node.markers]), 0


@landmarks.register
def _(state: Choice) -> tuple[bytes, ...]:
    return tuple(sorted({word for document in state.documents for word in landmarks(document)}))


@place_of.register
def _(state: Choice) -> str:
    return next(filter(None, map(place_of, state.documents)), "")


@place_of.register
def _(place: Place) -> str:
    return place_of(place.state)
