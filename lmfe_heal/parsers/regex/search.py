"""Questions that a term's shape does not answer: whether it has words, of which lengths, and which."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from heapq import heappop, heappush
from string import ascii_lowercase, ascii_uppercase, digits
from typing import NamedTuple, Protocol

from lmfe_heal.parsers.metering import check_time
from lmfe_heal.parsers.regex import charset
from lmfe_heal.parsers.regex.lengths import ENDLESS, Lengths
from lmfe_heal.parsers.regex.limits import metered, spend

NO_WORD = -1


class Term(Protocol):
    """What a search needs of a `Language`, which asks these questions and so can't be imported here."""

    plain: bool
    lengths: Lengths
    size: int
    witness: int | None
    survey: Survey | None

    @property
    def accepts_empty(self) -> bool: ...
    def is_empty(self) -> bool: ...
    def branches(self) -> Collection[Term]: ...
    def front(self) -> _Front: ...


class _Front(Protocol):
    @property
    def moves(self) -> Sequence[tuple[charset.CharSet, Term]]: ...


@metered
def find_witness(start: Term) -> int:
    """The length of some word, or `NO_WORD`. Every state on the way keeps what was learnt of it."""
    came_from: dict[Term, tuple[Term, int] | None] = {start: None}
    queue = [(0, 0, 0, start)]
    while queue:
        state = heappop(queue)[-1]
        length = 0 if state.accepts_empty else state.witness
        if length is not None:
            state.witness = length
            while step := came_from[state]:
                state, length = step[0], length + step[1]
                state.witness = length
            return length
        branches = [(branch, 0) for branch in state.branches() if branch is not state]
        for target, read in branches or [(target, 1) for _, target in state.front().moves]:
            spend(1)
            if target not in came_from and target.witness != NO_WORD:
                came_from[target] = state, read
                distance = target.lengths.least if target.witness is None else -1
                heappush(queue, (distance, target.size, -len(came_from), target))
    for state in came_from:
        state.witness = NO_WORD
    return NO_WORD


Span = tuple[int, int]
"""Every length from the first to the second."""


class Survey(NamedTuple):
    """The lengths of a language's words. None below `horizon` is missing."""

    horizon: int
    spans: tuple[Span, ...]
    recurring: tuple[Span, ...] = ()
    """These come again after every `period`."""
    period: int = 1

    def meets(self, least: int, most: int) -> bool:
        if any(first <= most and least <= last for first, last in self.spans):
            return True
        return any(
            first + max(0, -((last - least) // self.period)) * self.period <= most
            for first, last in self.recurring
        )


@metered
def _survey(start: Term, horizon: int, widest: int = ENDLESS) -> Survey:
    """Follows the set of states after 0, 1, 2... characters, until a set comes round again."""
    found: list[tuple[int, Span]] = []
    depth_of: dict[frozenset[Term], int] = {}
    layer, all_from = frozenset(start.branches()), ENDLESS
    for depth in range(horizon):
        if not layer or all_from <= depth:
            return Survey(ENDLESS, _joined(found))
        first = depth_of.setdefault(layer, depth)
        if first < depth:
            return Survey(ENDLESS, _joined(found), _joined(found, since=first), depth - first)
        if sum(state.size for state in layer) > widest:
            return Survey(depth, _joined(found))
        following: set[Term] = set()
        for state in layer:
            least, most, _, gap = state.lengths
            if gap <= 1:
                found.append((depth, (depth + least, min(depth + most, ENDLESS))))
                all_from = min(all_from, depth + least if most == ENDLESS else ENDLESS)
            elif state.witness != NO_WORD:
                if state.accepts_empty:
                    found.append((depth, (depth, depth)))
                for _, target in state.front().moves:
                    spend(0.2 + target.size / 10)
                    following.update(target.branches())
        layer = frozenset(following)
    return Survey(horizon, _joined(found))


def _joined(found: list[tuple[int, Span]], since: int = 0) -> tuple[Span, ...]:
    joined: list[Span] = []
    for first, last in sorted(span for depth, span in found if depth >= since):
        if joined and first <= joined[-1][1] + 1:
            joined[-1] = joined[-1][0], max(joined[-1][1], last)
        else:
            joined.append((first, last))
    return tuple(joined)


def fits(language: Term, least: int, most: int) -> bool:
    lengths = language.lengths
    if not lengths.may_meet(least, most):
        return False
    if language.plain and (
        lengths.gap <= max(lengths.step, most - least + 1) or least <= lengths.least or lengths.most <= most
    ):
        return True
    if language.is_empty():
        return False
    if language.witness is not None and least <= language.witness <= most:
        return True
    return _surveyed(language, least, most)


@metered
def _surveyed(language: Term, least: int, most: int) -> bool:
    survey = language.survey or Survey(0, ())
    while not survey.meets(least, most):
        if survey.horizon > most or survey.horizon == ENDLESS:
            return False
        survey = language.survey = _survey(language, 4 * survey.horizon + 4)
    return True


_GLANCE = 24
"""How far `stretches_from` looks. It may always answer None, so it should never take long."""


def stretches_from(language: Term) -> int | None:
    least, most, step, gap = language.lengths
    if gap == 1 or step > 1 or most < ENDLESS:
        return least if gap == 1 and most == ENDLESS else None
    survey = language.survey
    if survey is None or survey.horizon < _GLANCE:
        survey = language.survey = _survey(language, _GLANCE, widest=4 * _GLANCE)
    if len(survey.spans) != 1:
        return None
    first, last = survey.spans[0]
    endless = last == ENDLESS or any(high - low + 1 >= survey.period for low, high in survey.recurring)
    return first if endless and first <= survey.horizon else None


_READABLE_FIRST = [
    *map(charset.of_chars, (ascii_lowercase, digits, ascii_uppercase)),
    charset.of_ranges([(0x21, 0x7F)]) - charset.of_chars(ascii_lowercase + digits + ascii_uppercase + '"\\'),
    charset.of_chars(' "\\'),
    charset.of_ranges([(0xA1, charset.CODE_POINTS)]),
    charset.of_ranges([(0, 0x20), (0x7F, 0xA1)]),
]


def words(language: Term, least: int, most: int) -> Iterator[str]:
    while fits(language, least, most):
        length = _shortest(language, max(least, language.lengths.least))
        yield from _words_of_length(language, length)
        least = length + 1


def _shortest(language: Term, least: int) -> int:
    """The first length from `least` on that some word has. There must be one."""
    reach = 0
    while not fits(language, least, least + reach):
        least, reach = least + reach + 1, 2 * reach + 1
    while reach:
        reach //= 2
        if not fits(language, least, least + reach):
            least += reach + 1
    return least


def _words_of_length(language: Term, length: int) -> Iterator[str]:
    metered(spend)(length / 2)
    if length == 0:
        yield ""
        return
    word: list[str] = []
    stack = [_choices(language, length - 1)]
    while stack:
        check_time()
        choice = next(stack[-1], None)
        if choice is None:
            stack.pop()
            continue
        word[len(stack) - 1 :] = choice[0]
        if len(word) == length:
            yield "".join(word)
        else:
            stack.append(_choices(choice[1], length - len(word) - 1))


def _choices(language: Term, left: int) -> Iterator[tuple[str, Term]]:
    moves = language.front().moves
    for tier in _READABLE_FIRST:
        for chars, target in moves:
            if (offered := chars & tier) and fits(target, left, left):
                yield from ((char, target) for char in offered)
