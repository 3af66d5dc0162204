"""What the frames of a JSON document have in common."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator

from lmfe_heal.parsers.engine.protocol import Completion, Frame, LexerState, Move, ending
from lmfe_heal.parsers.json_schema.logic.formulas import Formula
from lmfe_heal.parsers.json_schema.logic.values import Written
from lmfe_heal.parsers.json_schema.states.style import Style

Closing = tuple[bytes, Hashable]
"""The bytes that finish a lexeme, and its label."""

TRIED = 3
"""How many words of one set a token budget follows to the end of the document."""


class Text(LexerState):
    """In a string or a key."""

    __slots__ = ()

    def written(self) -> bytes:
        """The text so far, where it is kept."""
        raise NotImplementedError

    def closings(self, count: int) -> Iterable[Closing]:
        """Short ways to close it, with so many of its listed words."""
        raise NotImplementedError

    def ordinary_position(self) -> Hashable:
        """For a kept text that differs from all special ones: its position, less the text. Else None."""
        return None

    def completions(self, frame: JsonFrame) -> Iterable[Completion]:
        return [(text, ending(label, frame)) for text, label in frame.chosen_closings(self)]


class JsonFrame(Frame):
    """Its labels are punctuation as a str, a key as bytes, and the outcome of a value."""

    __slots__ = ("gap", "style")

    style: Style
    gap: LexerState
    """Its first lexeme."""

    @property
    def is_shared(self) -> bool:  # type: ignore[override]
        return not self.style.current().is_lenient

    def start(self) -> Move:
        return self.gap, (self,)

    def restyled(self) -> Move:
        """`start`, in the style that holds once a prefill has been read."""
        raise NotImplementedError

    def label_of(self, text: bytes) -> Hashable:
        """The label for a string or key whose text matters, or None if that text is not allowed."""
        raise NotImplementedError

    def complete_gap(self, exits: dict[Hashable, bytes]) -> Completion:
        """The way on where it can't close yet. `exits` has the bytes to each label of the gap."""
        raise NotImplementedError

    def chosen_closings(self, lexer: Text) -> Iterable[Closing]:
        return dict(lexer.closings(TRIED)).items()

    def alternatives(self) -> Iterator[tuple[Formula, Written]]:
        """For an array or an object: what each alternative still asks of it, and what it holds."""
        return iter(())
