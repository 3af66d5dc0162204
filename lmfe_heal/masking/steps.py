"""A matcher's position where tokens matter, and not only their bytes: in healing, or under a budget."""

from __future__ import annotations

from collections.abc import Hashable

from lmfe_heal.errors import DeadEndError
from lmfe_heal.masking.masks import Masks
from lmfe_heal.parsers.engine.expectations import expected_at
from lmfe_heal.parsers.engine.pending import ANY_TEXT
from lmfe_heal.parsers.engine.state import State
from lmfe_heal.parsers.engine.tables import Tables
from lmfe_heal.parsers.engine.tokens import Tokens
from lmfe_heal.parsers.limits import DEFAULT_LIMITS
from lmfe_heal.parsers.recognizer import Recognizer
from lmfe_heal.vocabulary import Vocabulary


class Step:
    """Its methods are for use inside `masks.tables.run`."""

    __slots__ = ("_tokens", "masks")

    def __init__(self, masks: Masks) -> None:
        self.masks = masks
        self._tokens: Tokens | None = None

    def tokens(self, vocabulary: Vocabulary) -> Tokens:
        """The allowed tokens, end tokens included. Raises at a dead end."""
        if self._tokens is None:
            self._tokens = self.find_tokens(vocabulary)
        return self._tokens

    def find_tokens(self, vocabulary: Vocabulary) -> Tokens:
        raise NotImplementedError

    def after(self, token_id: int, vocabulary: Vocabulary) -> Step | None:
        """The step after a token, or None if it is not allowed."""
        raise NotImplementedError

    def can_end(self) -> bool:
        raise NotImplementedError

    def expected(self) -> str:
        """What may come next, in words."""
        raise NotImplementedError

    def restriction(self) -> Hashable:
        """Equal for steps that narrow a state in the same way."""
        return None

    def unrestricted(self) -> StateStep | None:
        """The step of the parser's own state here, or None once the output has ended."""
        return None


class StateStep(Step):
    """Allows exactly what its state accepts."""

    __slots__ = ("state",)

    def __init__(self, state: State, masks: Masks) -> None:
        super().__init__(masks)
        self.state = state

    def find_tokens(self, vocabulary: Vocabulary) -> Tokens:
        tokens = self.masks.allowed(self.state)
        if not tokens:
            raise DeadEndError(expected=self.expected())
        return tokens

    def after(self, token_id: int, vocabulary: Vocabulary) -> Step | None:
        piece = vocabulary._piece(token_id)
        if piece is not None:
            state = self.state.feed(piece)
        elif self.state.lexer is ANY_TEXT.lexer:
            return self if 0 <= token_id < len(vocabulary) else None
        elif token_id in vocabulary.eos_token_ids:
            return FinishedStep(self.masks) if self.state.can_end() else None
        else:
            ids = vocabulary.special_tokens
            state = self.state.feed_special_if(lambda name: ids[name] == token_id)
        return state and StateStep(state.after_token(), self.masks)

    def can_end(self) -> bool:
        return self.state.can_end()

    def expected(self) -> str:
        return expected_at(self.state)

    def unrestricted(self) -> StateStep:
        return self


class FinishedStep(Step):
    """After an end token. Engines pad a finished row of a batch with more of them."""

    __slots__ = ()

    def find_tokens(self, vocabulary: Vocabulary) -> Tokens:
        return self.masks.tree.special(None)

    def after(self, token_id: int, vocabulary: Vocabulary) -> Step | None:
        return self if token_id in vocabulary.eos_token_ids else None

    def can_end(self) -> bool:
        return True

    def expected(self) -> str:
        return "an end token, as the output has ended"


def masks_for(recognizer: Recognizer | None, vocabulary: Vocabulary) -> Masks:
    """Those that all matchers of this recognizer and vocabulary share."""
    if recognizer is None:
        return Masks(Tables(DEFAULT_LIMITS), vocabulary)
    masks: Masks | None = recognizer.masks.get(vocabulary)
    return masks or recognizer.masks.setdefault(vocabulary, Masks(recognizer.tables, vocabulary))
