"""Short ways to finish an output, which a token budget counts on. Each kind of state registers its own."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, singledispatch
from string import ascii_letters, digits, punctuation

from lmfe_heal.errors import LimitError, UsageError
from lmfe_heal.parsers.lexeme import Lexeme
from lmfe_heal.parsers.metering import check_time
from lmfe_heal.parsers.protocol import State
from lmfe_heal.parsers.states import ANY_TEXT, PendingState

MAX_ENDING = 200_000
"""The most bytes that a token budget plans ahead."""

Way = tuple[bytes | str, State]
"""Some text or the name of a special token, and the state after it."""

Path = tuple[bytes, Lexeme]

_READABLE_FIRST = bytes(dict.fromkeys((digits + ascii_letters + punctuation).encode() + bytes(range(256))))


def ending_too_long() -> LimitError:
    what = "the shortest output that was found is too long to plan for"
    return LimitError(what, limit="MAX_ENDING", value=MAX_ENDING)


@singledispatch
def ways_to_end(state: State) -> Iterable[Way]:
    """A few moves towards the end, for a state that can't end yet. No run of them goes on for ever."""
    raise UsageError(f"max_tokens can't plan how to finish a {type(state).__name__}")


@singledispatch
def most_needed(state: State, openers: int) -> float:
    """A bound on the bytes that `ways_to_end` needs after any further text with so many `[` and `{`."""
    return 0 if state is ANY_TEXT else math.inf


@singledispatch
def landmarks(state: State) -> tuple[bytes, ...]:
    """Sorted texts whose starts may be easier or harder to finish than others that the masks treat alike."""
    return ()


@ways_to_end.register
def _(state: PendingState) -> Iterable[Way]:
    return [(state.pending, state.then)]


@most_needed.register
def _(state: PendingState, openers: int) -> float:
    return len(state.pending) + most_needed(state.then, openers)


def fed(state: State, text: bytes) -> State | None:
    """`feed` for a text of any length. It goes one call deeper for each lexeme, so it is given pieces."""
    following: State | None = state
    for start in range(0, len(text), 32):
        following = following and following.feed(text[start : start + 32])
    return following


def paths(
    start: Lexeme, is_goal: Callable[[Lexeme], bool], prune: Callable[[list[Path]], list[Path]] = list
) -> Iterator[Path]:
    """The shortest text to each goal that lies behind no other, nearest first.

    `prune` chooses which of the paths of one length are followed.
    """
    layer: dict[Lexeme, bytes] = {start: b""}
    done: set[Lexeme] = set()
    while layer:
        check_time()
        goals = [(text, lexeme) for lexeme, text in layer.items() if is_goal(lexeme)]
        yield from goals
        onward = prune([(text, lexeme) for lexeme, text in layer.items() if not is_goal(lexeme)])
        done.update([lexeme for _, lexeme in goals + onward])
        layer = {}
        for text, lexeme in onward:
            classes, targets = lexeme.row()
            for byte in _one_of_each(classes):
                target = targets[classes[byte]]
                if target is not None and target not in done:
                    layer.setdefault(target, text + bytes((byte,)))


@lru_cache(maxsize=1024)
def _one_of_each(classes: bytes) -> bytes:
    first: dict[int, int] = {}
    for byte in _READABLE_FIRST:
        first.setdefault(classes[byte], byte)
    return bytes(first.values())
