"""How many tokens finish the output, from a state and after each token that a step allows."""

from __future__ import annotations

import math
from collections.abc import Hashable
from heapq import heappop, heappush
from itertools import count

import numpy as np

from lmfe_heal.caching import charge
from lmfe_heal.errors import DeadEndError, LimitError
from lmfe_heal.masking.budget.groups import Grouping, Ids, ids_in
from lmfe_heal.masking.budget.spelling import FINISHED, NOTHING, TOO_LONG, UNSPELLABLE, Ending, Witness
from lmfe_heal.masking.steps import StateStep, Step, word_count
from lmfe_heal.parsers.endings import MAX_ENDING, Way, ways_to_end
from lmfe_heal.parsers.metering import check_time
from lmfe_heal.parsers.protocol import STATE_SIZE, State
from lmfe_heal.parsers.tokens import Tokens
from lmfe_heal.vocabulary import Vocabulary

TEXT_MARGIN = 3
"""Tokens kept in hand where a text must differ from others, and so may need a character more."""

_SAMPLES = 3
_CHUNK = 32
_SEARCH_STEPS = 200

Outlook = list[tuple[float, Tokens]]
"""A step's tokens by the budget that each needs, itself included, ascending. An end token needs none."""


class Planner:
    """Belongs to the graph of one parser and vocabulary. It must not keep the vocabulary alive."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._endings: dict[State, Ending] = {}
        self._joined: dict[tuple[bytes, Ending], Ending] = {}
        self._outlooks: dict[Hashable, Outlook] = {}

    @classmethod
    def of(cls, step: StateStep) -> Planner:
        planner: Planner | None = step.graph.planner
        if planner is None:
            planner = step.graph.planner = cls()
        return planner

    def witness(self, step: Step, vocabulary: Vocabulary) -> Witness:
        """Few tokens that finish the output from a step."""
        plain = step.unrestricted()
        if plain is None:
            return FINISHED
        if plain is step:
            return self._from_state(plain.state, plain, vocabulary)
        # Its rule is about tokens, which no text can show. So the best of its own tokens comes first.
        cost, tokens = self.outlook(step, vocabulary)[0]
        if cost == math.inf:
            return UNSPELLABLE
        token = int(ids_in(tokens, word_count(vocabulary))[0])
        return self._after(step, token, vocabulary).after(token)

    def outlook(self, step: Step, vocabulary: Vocabulary) -> Outlook:
        outlook = self._outlooks.get(step.position())
        if outlook is None:
            plain = step.unrestricted()
            assert plain is not None
            grouping, levels = _grouping(step, vocabulary), dict[float, list[Ids]]()
            for group in grouping.groups:
                if not grouping.keeps_text or group.size == 1:
                    levels.setdefault(self._need(step, int(group[0]), vocabulary), []).append(group)
                elif group.size <= _SAMPLES:
                    for one in group.reshape(-1, 1):
                        levels.setdefault(self._need(step, int(one[0]), vocabulary), []).append(one)
                else:
                    samples = group[[0, group.size // 2, -1]].tolist()
                    need = max([self._need(step, token, vocabulary) for token in samples]) + TEXT_MARGIN
                    levels.setdefault(need, []).append(group)
            as_tokens = plain.graph.tree._store.tokens
            outlook = [(need, as_tokens(np.concatenate(levels[need]).tobytes())) for need in sorted(levels)]
            charge(sum([len(part) for _, tokens in outlook for part in tokens]))
            self._outlooks[step.position()] = outlook
        return outlook

    def _need(self, step: Step, token: int, vocabulary: Vocabulary) -> float:
        return 0 if token in vocabulary.eos_token_ids else 1 + self._after(step, token, vocabulary).cost

    def _after(self, step: Step, token: int, vocabulary: Vocabulary) -> Witness:
        return self.witness(_peek(step, token, vocabulary), vocabulary)

    def _from_state(self, state: State, step: StateStep, vocabulary: Vocabulary) -> Witness:
        ending = self.ending(state, vocabulary)
        if ending.witnesses[0].cost < math.inf or ending.size == math.inf:
            return ending.witnesses[0]
        return self._search(step, vocabulary)

    def _search(self, start: StateStep, vocabulary: Vocabulary) -> Witness:
        """For a vocabulary that can't spell the ending: tries first the tokens that leave least text."""
        order = count()
        queue: list[tuple[float, int, Step, tuple[int, ...]]] = [(0, next(order), start, ())]
        while queue and len(queue[0][3]) < _SEARCH_STEPS and next(order) < 10 * _SEARCH_STEPS:
            _, _, step, path = heappop(queue)
            try:
                groups = _grouping(step, vocabulary).groups
            except DeadEndError:
                continue
            for token in [int(group[0]) for group in groups]:
                following = _peek(step, token, vocabulary)
                assert isinstance(following, StateStep)
                ending = self.ending(following.state, vocabulary)
                if (witness := ending.witnesses[0]).cost < math.inf:
                    for taken in reversed((*path, token)):
                        witness = witness.after(taken)
                    return witness
                heappush(queue, (2 * ending.size + len(path), next(order), following, (*path, token)))
        return UNSPELLABLE

    def ending(self, start: State, vocabulary: Vocabulary) -> Ending:
        """The cheapest of the state's ways to end. It keeps its own stack, as a document may be long."""
        endings = self._endings
        stack: list[tuple[State, int, list[Way] | None]] = [(start, 0, None)]
        while stack:
            check_time()
            state, written, ways = stack.pop()
            if ways is not None:
                found = [self._join(text, endings[after], vocabulary) for text, after in ways]
                endings[state] = min(found, key=_price, default=TOO_LONG)
            elif state not in endings:
                if state.can_end():
                    endings[state] = NOTHING
                    continue
                charge(STATE_SIZE)
                ways = _ways(state) if written <= MAX_ENDING else []
                stack.append((state, written, ways))
                stack += [(after, written + len(text), None) for text, after in ways]
        return endings[start]

    def _join(self, text: bytes | str, ending: Ending, vocabulary: Vocabulary) -> Ending:
        if ending.size + len(text) > MAX_ENDING:
            return TOO_LONG
        if isinstance(text, str):
            return ending.after_special(vocabulary.special_tokens[text])
        # Cut from its end, so that texts that differ only at their start share the rest.
        for stop in range(len(text), 0, -_CHUNK):
            key = (text[max(0, stop - _CHUNK) : stop], ending)
            ending = self._joined.get(key) or self._joined.setdefault(
                key, ending.after_text(key[0], vocabulary)
            )
        return ending


def _price(ending: Ending) -> tuple[float, float]:
    return ending.witnesses[0].cost, ending.size


def _ways(state: State) -> list[Way]:
    try:
        return list(ways_to_end(state))
    except LimitError as error:
        if error.limit != "MAX_ENDING":
            raise
        return []


def _grouping(step: Step, vocabulary: Vocabulary) -> Grouping:
    plain = step.unrestricted()
    assert plain is not None
    if step.tokens is None:
        step.tokens = step.find_tokens(vocabulary)
    return Grouping(plain.state, plain.graph.tree, ids_in(step.tokens, word_count(vocabulary)))


def _peek(step: Step, token: int, vocabulary: Vocabulary) -> Step:
    """The step after an allowed token. Few are ever taken, so it is kept out of the graph if it can be."""
    following: Step | None
    if type(step) is StateStep and (piece := vocabulary._piece(token)):
        state = step.state.feed(piece)
        following = None if state is None else StateStep(state, step.graph)
    else:
        following = step.find_move(token, vocabulary)
    assert following is not None
    return following
