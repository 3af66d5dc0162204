"""How many tokens finish the output from a step, and which of its tokens leave too few."""

from __future__ import annotations

import math
from array import array
from collections.abc import Hashable, Iterable
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

from lmfe_heal.errors import DeadEndError
from lmfe_heal.masking.budget.endings import STATE_SIZE, Endings, StackFold
from lmfe_heal.masking.budget.groups import Group, Grouping, Row, bits_of, landmark_tokens, members_of
from lmfe_heal.masking.budget.spelling import FINISHED, UNSPELLABLE, Witness
from lmfe_heal.masking.masks import Masks
from lmfe_heal.masking.steps import StateStep, Step
from lmfe_heal.parsers.engine.protocol import Frame
from lmfe_heal.parsers.engine.state import State
from lmfe_heal.parsers.engine.tokens import Tokens
from lmfe_heal.parsers.metering import charge
from lmfe_heal.vocabulary import Vocabulary

TEXT_MARGIN = 3
"""Tokens kept in hand where a text must differ from others, and so may need a character more."""

_LIKENESS_MARGIN = 4
"""How far a price that was found at a like state may be out."""

_SINGLES_TRIED = 8
"""With less than `TEXT_MARGIN` to spare, more landmark tokens than this are not worth judging."""

_SEARCH_STEPS = 200


class _Likeness:
    """One object for all stacks of like frames."""

    __slots__ = ("doubt",)

    def __init__(self, doubt: float | None) -> None:
        self.doubt = doubt
        """The most that entering a key or an item may add in one of them. None if there is only one."""


class _Outlook(NamedTuple):
    """The tokens of all states of one likeness."""

    groups: list[Group]
    others: Row
    prices: dict[int, float]
    """By a group's index: what its tokens add to the price of the ending, themselves included."""


class Planner:
    """Belongs to the masks of one parser and vocabulary. It must not keep the vocabulary alive."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.endings = Endings(vocabulary)
        self._outlooks: dict[Hashable, list[_Outlook]] = {}
        self._needs: dict[Hashable, dict[int, float]] = {}
        self._restricted: dict[Hashable, Witness] = {}
        names: dict[Hashable, _Likeness] = {}

        def push(frame: Frame, below: _Likeness) -> _Likeness:
            likeness = frame.likeness()
            key = frame if likeness is None else likeness, below
            if key not in names:
                names[key] = _Likeness(
                    below.doubt if likeness is None else max(below.doubt or 0, frame.most_added())
                )
            return names[key]

        self._likeness_of = StackFold(_Likeness(None), push)

    @classmethod
    def of(cls, masks: Masks, vocabulary: Vocabulary) -> Planner:
        planner: Planner | None = masks.planner
        if planner is None:
            planner = masks.planner = cls(vocabulary)
        return planner

    def witness(self, step: Step, vocabulary: Vocabulary) -> Witness:
        """Few tokens that finish the output from a step."""
        plain = step.unrestricted()
        if plain is None:
            return FINISHED
        if plain is step:
            ending = self.endings.of(plain.state)
            is_known = ending.cost < math.inf or ending.size == math.inf
            return ending.witness() if is_known else self._search(plain, vocabulary)
        # Its rule is about tokens, which no text can show. So the best of its own tokens comes first.
        key = step.restriction(), self.endings.key(plain.state)
        if key not in self._restricted:
            tokens = _one_of_each(step, vocabulary)
            ways = [self.witness(_peek(step, token, vocabulary), vocabulary).after(token) for token in tokens]
            self._restricted[key] = min(ways, key=lambda way: way.cost)
        return self._restricted[key]

    def too_dear(self, step: Step, left: int, vocabulary: Vocabulary) -> Row:
        """Those of the step's tokens after which the ending may not fit."""
        plain, masks = step.unrestricted(), step.masks
        assert plain is not None
        state, words = plain.state, masks.store.words
        base = self.witness(step, vocabulary).cost
        is_plain = plain is step and base < math.inf
        base = base if base < math.inf else 0
        exact = step.restriction(), self.endings.key(state)
        charge(STATE_SIZE)
        judge = _Judge(self, step, vocabulary, self._needs.setdefault(exact, {}), left, left - base)

        allowed = bits_of(step.tokens(vocabulary), words) & ~bits_of(masks.tree.special(None), words)
        most_added = state.continuation[0].most_added() if is_plain and state.continuation else math.inf
        inside, leaving = landmark_tokens(state, masks) if most_added else ((), ())
        grouped, singles = allowed, list[int]()
        if inside or leaving:
            grouped = allowed & ~bits_of(inside + leaving, words)
            singles = members_of(leaving if judge.spare > most_added else inside + leaving, allowed)
            if judge.spare >= TEXT_MARGIN or len(singles) <= _SINGLES_TRIED:
                singles = [token for token in singles if judge.need(token) > left]
        dear = bits_of((array("i", singles).tobytes(),), words)
        if not grouped.any():
            return dear

        key, doubt = self._likeness(state, most_added if inside else 0) if is_plain else (exact, None)
        outlooks = self._outlooks.setdefault(key, [])
        outlook = next((each for each in outlooks if not (grouped & each.others).any()), None)
        if outlook is None:
            covered = allowed & ~bits_of(leaving, words)
            outlooks.append(outlook := _Outlook(Grouping(state, masks).groups_of(covered), ~covered, {}))
            charge(4 * words + 100 * len(outlook.groups))
        is_unsteady = bool(inside) and state.lexer.has_begun()
        if doubt is not None and not inside:  # What differs between such states is within the margin.
            stack = self.endings.name_of(state.continuation)
            judge = judge._replace(known=self._needs.setdefault((key, stack), {}))
        return dear | (grouped & bits_of(judge.too_dear(outlook, grouped, doubt, is_unsteady), words))

    def _likeness(self, state: State, own_doubt: float) -> tuple[Hashable, float | None]:
        lexer, stack = state.lexer.likeness(), self._likeness_of(state.continuation)
        if lexer is None:
            return (state.lexer.completion_key(), stack), stack.doubt
        return (lexer, bool(own_doubt), stack), max(own_doubt, stack.doubt or 0)

    def _search(self, start: StateStep, vocabulary: Vocabulary) -> Witness:
        """For a vocabulary that can't spell the ending: tries first the tokens that leave least text."""
        order = count()
        queue: list[tuple[float, int, Step, tuple[int, ...]]] = [(0, next(order), start, ())]
        while queue and len(queue[0][3]) < _SEARCH_STEPS and next(order) < 10 * _SEARCH_STEPS:
            _, _, step, path = heappop(queue)
            try:
                tokens = _one_of_each(step, vocabulary)
            except DeadEndError:
                continue
            for token in tokens:
                following = _peek(step, token, vocabulary)
                assert isinstance(following, StateStep)
                ending = self.endings.of(following.state)
                if ending.cost < math.inf:
                    return ending.witness().after(*path, token)
                heappush(queue, (2 * ending.size + len(path), next(order), following, (*path, token)))
        return UNSPELLABLE


class _Judge(NamedTuple):
    """Works out the budget that the tokens of one step need, themselves included."""

    planner: Planner
    step: Step
    vocabulary: Vocabulary
    known: dict[int, float]
    left: int
    spare: float
    """The tokens left beyond the price of the step's own ending."""

    def need(self, token: int) -> float:
        if token not in self.known:
            following = _peek(self.step, token, self.vocabulary)
            self.known[token] = 1 + self.planner.witness(following, self.vocabulary).cost
        return self.known[token]

    def too_dear(self, outlook: _Outlook, allowed: Row, doubt: float | None, is_unsteady: bool) -> Tokens:
        """A price from a like state settles the clear cases, and the others are worked out here."""
        dear, prices, spare = list[bytes](), outlook.prices, self.spare
        for index, group in enumerate(outlook.groups):
            if group.spread:
                dear += self._dear_among(group, allowed)
                continue
            margin = TEXT_MARGIN if group.is_mixed else 0
            if group.is_mixed and spare < margin:
                dear += group.tokens
                continue
            if index not in prices:
                if not (samples := group.samples(allowed)):
                    continue
                prices[index] = max(map(self.need, samples)) - (self.left - spare)
            least = most = prices[index] + margin
            if doubt is not None:
                least, most = least - group.is_mixed, max(prices[index], 1) + _LIKENESS_MARGIN
                if is_unsteady or group.enters_text:
                    least, most = -math.inf, most + doubt
            if most > spare and (
                least > spare or any(self.need(t) + margin > self.left for t in group.samples(allowed))
            ):
                dear += group.tokens
        return tuple(dear)

    def _dear_among(self, group: Group, allowed: Row) -> Tokens:
        """Tokens that are not alike are judged singly, unless the budget is ample for any of them."""
        if all(self.need(t) + group.spread + TEXT_MARGIN <= self.left for t in group.samples(allowed)):
            return ()
        members = members_of((group.ids.tobytes(),), allowed)
        return (array("i", [token for token in members if self.need(token) > self.left]).tobytes(),)


def _one_of_each(step: Step, vocabulary: Vocabulary) -> Iterable[int]:
    plain, masks = step.unrestricted(), step.masks
    assert plain is not None
    allowed = bits_of(step.tokens(vocabulary), masks.store.words)
    inside, leaving = landmark_tokens(plain.state, masks)
    samples = [group.samples(allowed)[0] for group in Grouping(plain.state, masks).groups_of(allowed)]
    return sorted({*samples, *members_of(inside + leaving, allowed)})


def _peek(step: Step, token: int, vocabulary: Vocabulary) -> Step:
    """The step after an allowed token."""
    following: Step | None
    if type(step) is StateStep and (piece := vocabulary._piece(token)):
        state = step.state.feed(piece)  # Free text's own limit is left out: it can only end it sooner.
        following = None if state is None else StateStep(state, step.masks)
    else:
        following = step.after(token, vocabulary)
    assert following is not None
    return following
