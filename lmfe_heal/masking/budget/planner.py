"""How many tokens finish the output, from a state and after each token that a step allows."""

from __future__ import annotations

import math
from collections.abc import Hashable
from heapq import heappop, heappush
from itertools import count

import numpy as np

from lmfe_heal.errors import DeadEndError, LimitError
from lmfe_heal.masking.budget.groups import Grouping
from lmfe_heal.masking.budget.spelling import FINISHED, NOTHING, TOO_LONG, UNSPELLABLE, Ending, Witness
from lmfe_heal.masking.masks import Masks
from lmfe_heal.masking.steps import StateStep, Step
from lmfe_heal.masking.store import Ids, ids_in
from lmfe_heal.parsers.engine.pending import ANY_TEXT
from lmfe_heal.parsers.engine.protocol import END, MAX_ENDING
from lmfe_heal.parsers.engine.state import Continuation, State
from lmfe_heal.parsers.engine.tokens import Tokens
from lmfe_heal.parsers.metering import charge, check_time
from lmfe_heal.vocabulary import Vocabulary

TEXT_MARGIN = 3
"""Tokens kept in hand where a text must differ from others, and so may need a character more."""

_STATE_SIZE = 500
_SAMPLES = 3
_CHUNK = 32
_SEARCH_STEPS = 200

Outlook = list[tuple[float, Tokens]]
"""A step's tokens by the budget that each needs, itself included, ascending. An end token needs none."""


class Planner:
    """Belongs to the masks of one parser and vocabulary. It must not keep the vocabulary alive."""

    def __init__(self) -> None:
        self._endings: dict[Hashable, Ending] = {}
        self._joined: dict[tuple[bytes, Ending], Ending] = {}
        self._outlooks: dict[Hashable, Outlook] = {}
        self._stacks: dict[Hashable, tuple[object, Continuation]] = {id(None): (None, None)}

    @classmethod
    def of(cls, masks: Masks) -> Planner:
        planner: Planner | None = masks.planner
        if planner is None:
            planner = masks.planner = cls()
        return planner

    def _name(self, continuation: Continuation) -> object:
        """One object for all stacks of the same frames. It takes no longer for a deep one."""
        unnamed = []
        while id(continuation) not in self._stacks and continuation is not None:
            unnamed.append(continuation)
            continuation = continuation[1]
        name = self._stacks[id(continuation)][0]
        for cell in reversed(unnamed):
            charge(_STATE_SIZE)
            name = self._stacks.setdefault((cell[0], name), (object(), None))[0]
            self._stacks[id(cell)] = name, cell  # It is kept, so that no other gets its id.
        return name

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
        token = int(ids_in(tokens, step.masks.store.words)[0])
        return self._after(step, token, vocabulary).after(token)

    def outlook(self, step: Step, vocabulary: Vocabulary) -> Outlook:
        plain = step.unrestricted()
        assert plain is not None
        lexer, continuation = plain.state
        key = step.restriction(), lexer.position(), lexer.room(), self._name(continuation)
        outlook = self._outlooks.get(key)
        if outlook is None:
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
            as_tokens = step.masks.store.tokens
            outlook = [(need, as_tokens(np.concatenate(levels[need]).tobytes())) for need in sorted(levels)]
            charge(sum([len(part) for _, tokens in outlook for part in tokens]))
            self._outlooks[key] = outlook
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
        endings, first = self._endings, self._key(start)
        stack: list[tuple[Hashable, State, int, list[tuple[bytes | str, Hashable]] | None]]
        stack = [(first, start, 0, None)]
        while stack:
            check_time()
            key, state, written, ways = stack.pop()
            if ways is not None:
                found = [self._join(text, endings[after], vocabulary) for text, after in ways]
                endings[key] = min(found, key=_price, default=TOO_LONG)
            elif key not in endings:
                if state.lexer is END or state.lexer is ANY_TEXT.lexer:
                    endings[key] = NOTHING
                    continue
                charge(_STATE_SIZE)
                onward = [
                    (text, self._key(to), to) for text, to in _completions(state) if written <= MAX_ENDING
                ]
                stack.append((key, state, written, [(text, after) for text, after, _ in onward]))
                stack += [(after, to, written + len(text), None) for text, after, to in onward]
        return endings[first]

    def _key(self, state: State) -> Hashable:
        return state.lexer.completion_key(), self._name(state.continuation)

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


def _completions(state: State) -> list[tuple[bytes | str, State]]:
    if state.continuation is None:
        return [(b"", reading) for reading in state.readings()]
    frame, below = state.continuation
    try:
        return [(text, State.after(move, below)) for text, move in state.lexer.completions(frame)]
    except LimitError as error:
        if error.limit != "MAX_ENDING":
            raise
        return []


def _grouping(step: Step, vocabulary: Vocabulary) -> Grouping:
    plain = step.unrestricted()
    assert plain is not None
    return Grouping(plain.state, step.masks, ids_in(step.tokens(vocabulary), step.masks.store.words))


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
