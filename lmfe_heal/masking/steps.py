"""A parser's states as a graph over tokens, which remembers each mask and each move."""

from __future__ import annotations

from array import array
from collections.abc import Hashable
from typing import Any
from weakref import WeakKeyDictionary, proxy

from lmfe_heal.caching import charge, on_emptying, track
from lmfe_heal.errors import DeadEndError
from lmfe_heal.kernel import Bitmask
from lmfe_heal.masking.store import Store
from lmfe_heal.masking.token_tree import TokenTree
from lmfe_heal.parsers.limits import DEFAULT_LIMITS, Limits
from lmfe_heal.parsers.metering import within
from lmfe_heal.parsers.protocol import STATE_SIZE, Memo, State, expected_at
from lmfe_heal.parsers.recognizer import Recognizer
from lmfe_heal.parsers.states import ANY_TEXT
from lmfe_heal.parsers.tokens import Tokens
from lmfe_heal.vocabulary import Vocabulary
from lmfe_heal.vocabulary.tree import PrefixTree


class Step:
    """One position of a matcher. `tokens` and `moves` hold what the two methods have answered."""

    __slots__ = ("moves", "tokens")

    def __init__(self) -> None:
        self.tokens: Tokens | None = None
        self.moves: dict[int, Step] = {}

    def find_tokens(self, vocabulary: Vocabulary) -> Tokens:
        """The allowed tokens, end tokens included: `Bitmask`s and arrays of ids. Raises at a dead end."""
        raise NotImplementedError

    def find_move(self, token_id: int, vocabulary: Vocabulary) -> Step | None:
        """The step after a token, or None if it is not allowed."""
        raise NotImplementedError

    def can_end(self) -> bool:
        raise NotImplementedError

    def expected(self) -> str:
        """What may come next, in words."""
        raise NotImplementedError

    def unrestricted(self) -> StateStep | None:
        """The step of the parser's own state here, or None once the output has ended."""
        return None

    @property
    def limits(self) -> Limits:
        plain = self.unrestricted()
        return DEFAULT_LIMITS if plain is None else plain.graph.limits

    def position(self) -> Hashable:
        """Equal for steps that allow the same."""
        return self


class _Graph:
    __slots__ = ("__weakref__", "explored", "limits", "memo", "planner", "steps", "tree")

    def __init__(self, tree: TokenTree, limits: Limits) -> None:
        self.tree = tree
        self.limits = limits
        self.steps: dict[State, StateStep] = {}
        self.explored: list[StateStep] = []
        """The steps that have moves."""
        self.memo: Memo = {}
        self.planner: Any = None
        track(self)

    def forget(self) -> None:
        """Cuts the links too: a matcher that is kept, to be copied, would hold all that its copies reach."""
        explored, self.explored, self.steps, self.memo = self.explored, [], {}, {}
        for step in explored:
            step.moves = {}
            step.state.forget()
        if self.planner is not None:
            self.planner.forget()


class StateStep(Step):
    """Allows exactly what its state accepts."""

    __slots__ = ("graph", "state")

    def __init__(self, state: State, graph: _Graph) -> None:
        self.tokens = None
        self.moves = {}
        self.state = state
        self.graph = graph

    def find_tokens(self, vocabulary: Vocabulary) -> Tokens:
        state, graph = self.state, self.graph
        if state is ANY_TEXT:
            return _every_token(vocabulary)
        tokens = state.tokens(graph.tree, graph.memo)
        if state.can_end():
            tokens += _end_tokens(vocabulary)
        if state.special_names:
            tokens += (
                array("i", [vocabulary.special_tokens[name] for name in state.special_names]).tobytes(),
            )
        if not tokens:
            raise DeadEndError(expected=self.expected())
        return tokens

    def find_move(self, token_id: int, vocabulary: Vocabulary) -> Step | None:
        piece = vocabulary._piece(token_id)
        if piece is None:
            if self.state is ANY_TEXT:
                return self if 0 <= token_id < len(vocabulary) else None
            if token_id in vocabulary.eos_token_ids:
                return _Ended() if self.state.can_end() else None
            names = [name for name in self.state.special_names if vocabulary.special_tokens[name] == token_id]
            state = self.state.feed_special(names[0]) if names else None
        else:
            state = self.state.feed(piece)
        if state is None:
            return None
        if state.counts_tokens:
            state = state.after_token()
        graph = self.graph
        charge(STATE_SIZE)
        if not self.moves:
            graph.explored.append(self)
        step = graph.steps.get(state)
        if step is None:
            step = graph.steps[state] = StateStep(state, graph)
        return step

    def can_end(self) -> bool:
        return self.state.can_end()

    def expected(self) -> str:
        return expected_at(self.state)

    def unrestricted(self) -> StateStep:
        return self


class _Ended(Step):
    """After an end token. Engines pad a finished row of a batch with more of them."""

    __slots__ = ()

    def find_tokens(self, vocabulary: Vocabulary) -> Tokens:
        return _end_tokens(vocabulary)

    def find_move(self, token_id: int, vocabulary: Vocabulary) -> Step | None:
        return self if token_id in vocabulary.eos_token_ids else None

    def can_end(self) -> bool:
        return True

    def expected(self) -> str:
        return "an end token, as the output has ended"


def _end_tokens(vocabulary: Vocabulary) -> Tokens:
    return (array("i", vocabulary.eos_token_ids).tobytes(),) if vocabulary.eos_token_ids else ()


def _every_token(vocabulary: Vocabulary) -> Tokens:
    whole_words, other_bits = divmod(len(vocabulary), 32)
    last_word = array("I", [(1 << other_bits) - 1] if other_bits else [])
    return (Bitmask(b"\xff" * 4 * whole_words + last_word.tobytes()),)


def word_count(vocabulary: Vocabulary) -> int:
    """The length of a bitmask."""
    return (len(vocabulary) + 31) // 32


_trees: WeakKeyDictionary[PrefixTree, TokenTree] = WeakKeyDictionary()
_first_steps: WeakKeyDictionary[Vocabulary, WeakKeyDictionary[Recognizer, StateStep]] = WeakKeyDictionary()
on_emptying(_first_steps.clear)


def step_for(state: State, vocabulary: Vocabulary, limits: Limits = DEFAULT_LIMITS) -> StateStep:
    """The first step of a new graph."""
    prefixes = vocabulary._tree
    tree = _trees.get(prefixes)
    if tree is None:
        store = Store(prefixes.text, prefixes.offsets, word_count(vocabulary))
        source = proxy(prefixes)  # The value of a weak dict must not keep its own key alive.
        tree = _trees.setdefault(prefixes, TokenTree(store, lambda *call: source.read(*call)))
        track(tree)
    graph = _Graph(tree, limits)
    step = graph.steps[state] = StateStep(state, graph)
    return step


def first_step(parser: Recognizer, vocabulary: Vocabulary) -> StateStep:
    """The start of the graph that all matchers of this parser and vocabulary share."""
    steps = _first_steps.get(vocabulary)
    if steps is None:
        steps = _first_steps.setdefault(vocabulary, WeakKeyDictionary())
    step = steps.get(parser)
    if step is None:
        bound = parser.bound(vocabulary.special_tokens, vocabulary.eos_token_ids)
        start = within(parser.limits, bound.start)
        step = steps[parser] = step_for(start, vocabulary, parser.limits)
    return step
