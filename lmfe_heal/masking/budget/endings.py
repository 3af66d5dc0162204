"""A short text that finishes the output from a state."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from operator import itemgetter
from typing import Any, Generic, TypeVar

from lmfe_heal.errors import LimitError
from lmfe_heal.masking.budget.spelling import NOTHING, TOO_LONG, Ending, Speller
from lmfe_heal.parsers.engine.pending import ANY_TEXT
from lmfe_heal.parsers.engine.protocol import END, MAX_ENDING, Completion, Frame
from lmfe_heal.parsers.engine.state import Continuation, State
from lmfe_heal.parsers.metering import charge, check_time
from lmfe_heal.vocabulary import Vocabulary

T = TypeVar("T")

STATE_SIZE = 500
_PRICE = itemgetter(0, 1)


class StackFold(Generic[T]):
    """A value for each stack, made of its top frame and the value below. A deep one takes no longer."""

    def __init__(self, empty: T, push: Callable[[Frame, T], T]) -> None:
        self._push = push
        self._known: dict[int, tuple[T, Continuation]] = {id(None): (empty, None)}

    def __call__(self, continuation: Any) -> T:
        unknown = []
        while (known := self._known.get(id(continuation))) is None:
            unknown.append(continuation)
            continuation = continuation[1]
        value = known[0]
        while unknown:
            charge(STATE_SIZE)
            cell = unknown.pop()
            value = self._push(cell[0], value)
            self._known[id(cell)] = value, cell  # It is kept, so that no other gets its id.
        return value


class Endings:
    """Those of one parser and vocabulary. It must not keep the vocabulary alive."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._speller = Speller(vocabulary._tree)
        self._special_tokens = vocabulary.special_tokens
        self._known: dict[Hashable, Ending] = {}
        self._ways: dict[Hashable, list[Completion]] = {}
        names: dict[Hashable, object] = {}
        self.name_of = StackFold(object(), lambda frame, below: names.setdefault((frame, below), object()))
        """One object for all stacks of the same frames."""

    def key(self, state: State) -> Hashable:
        return state.lexer.completion_key(), self.name_of(state.continuation)

    def of(self, start: State) -> Ending:
        """The cheapest of the state's ways to end. It keeps its own stack, as a document may be long."""
        known, first = self._known, self.key(start)
        stack: list[tuple[Hashable, State, int, list[tuple[bytes | str, Hashable]] | None]]
        stack = [(first, start, 0, None)]
        while stack:
            key, state, written, ways = stack.pop()
            if ways is not None:
                found = [self._joined(text, known[after]) for text, after in ways]
                known[key] = min(found, key=_PRICE, default=TOO_LONG)
            elif key not in known:
                if state.lexer is END or state.lexer is ANY_TEXT.lexer:
                    known[key] = NOTHING
                    continue
                check_time()
                charge(STATE_SIZE)
                ways = []
                stack.append((key, state, written, ways))
                for text, following in self._completions(state) if written <= MAX_ENDING else ():
                    ways.append((text, after := self.key(following)))
                    stack.append((after, following, written + len(text), None))
        return known[first]

    def _joined(self, text: bytes | str, ending: Ending) -> Ending:
        if isinstance(text, str):
            return ending.after_special(self._special_tokens[text])
        return self._speller.joined(text, ending)

    def _completions(self, state: State) -> list[tuple[bytes | str, State]]:
        if state.continuation is None:
            return [(b"", reading) for reading in state.readings()]
        frame, below = state.continuation
        key = state.lexer.completion_key(), frame
        ways = self._ways.get(key)
        if ways is None:
            try:
                ways = self._ways[key] = list(state.lexer.completions(frame))
            except LimitError as error:
                if error.limit != "MAX_ENDING":
                    raise
                return []
        return [(text, State.after(move, below)) for text, move in ways]
