"""What a parser is made of: lexer states, which read bytes, and frames, which say what comes next.

Both are immutable, and neither knows what lies below it on the stack. So what is worked out for one holds
wherever it stands, and any parser can run on top of any other.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from math import inf
from typing import Any

from lmfe_heal.errors import LimitError
from lmfe_heal.parsers.engine.frontier import Room
from lmfe_heal.parsers.engine.tokens import NO_EXITS, Split, TokenTree

MAX_ENDING = 200_000
"""The most bytes that a token budget plans ahead."""

End = tuple[Hashable, bytes]
"""The label with which a lexeme ended, and the bytes that are left for what follows it."""

Move = tuple["LexerState", tuple["Frame", ...]]
"""The next lexer state, and the frames that take the top frame's place, the outermost first."""

Completion = tuple[bytes | str, Move]
"""A step towards the end of the output: some text or the name of a special token, and where that leads."""


def ending_too_long() -> LimitError:
    what = "the shortest output that was found is too long to plan for"
    return LimitError(what, limit="MAX_ENDING", value=MAX_ENDING)


class LexerState:
    """A point in a lexeme from which that can still be finished."""

    __slots__ = ()

    label: Hashable = None
    """If the lexeme may end here: how it ended, for the top frame."""

    is_final = False
    """Whether it must end here."""

    special_name: str | None = None
    """The special token that ends the lexeme, with the label True."""

    is_shared = False
    """Whether other outputs are likely to reach this very object, so that its answers are worth keeping."""

    signature: Hashable = None
    """States that have the same one share their split of a whole vocabulary, unless `tells_apart` says no."""

    is_lasting = False
    """Whether its signature holds nothing of one parser, so that all parsers can share under it."""

    known_row: Any = None
    """See `DfaState`."""

    def read(self, data: bytes) -> LexerState | End | list[LexerState | End] | None:
        """Where some bytes lead: None if they are rejected, and a list if there may be several readings."""
        return None

    def split(self, tree: TokenTree) -> Split:
        """Does for all the tokens of a tree what `read` does for one."""
        raise NotImplementedError

    def tells_apart(self, tree: TokenTree) -> bool:
        """Whether states of one signature may split this tree differently."""
        return False

    def completions(self, frame: Any) -> Iterable[Completion]:
        """A few short ways on, for a token budget. No run of them goes on for ever."""
        raise NotImplementedError

    def completion_key(self) -> Hashable:
        """Equal for states that have the same completions."""
        return self.position(), self.room()

    def landmarks(self) -> tuple[bytes, ...]:
        """Sorted ways to finish it that may be cheaper or dearer than others that it treats alike."""
        return ()

    def has_begun(self) -> bool:
        """For a state with landmarks: whether it has read a part of them."""
        return True

    def likeness(self) -> Hashable:
        """Equal for states in which a token that both allow adds the same to the ending, landmarks apart.

        So it leaves out a greatest length. None means that only an equal `completion_key` will do.
        """
        return None

    def position(self) -> Hashable:
        """With `room`, equal only for states that allow the same."""
        return self

    def room(self) -> Room:
        return ()

    def after_token(self) -> LexerState:
        """Tells it that a token has ended. Only a state whose `read` gives a list is sure to be told."""
        return self


class Frame:
    """One entry of the stack: something that is open, such as an array, and how far it has come."""

    __slots__ = ()

    signature: Hashable = None
    is_lasting = False
    is_shared = True
    """These three are as for a lexer state."""

    known_moves: dict[Hashable, LexerState] | None = None
    """For a frame that is not shared: what `after` would give, for labels that leave the stack as it is."""

    merges = False
    """Whether `merged` is worth asking."""

    def merged(self, other: Frame) -> Frame | None:
        """One frame that allows just what either does, under a lexer state that both have led to."""
        return None

    def after(self, label: Any) -> Move | list[Move]:
        """What follows a lexeme or an inner frame that ended with this label. A list holds alternatives."""
        raise NotImplementedError

    def tells_apart(self, label: Any, tree: TokenTree) -> bool:
        """Whether, after this label, frames of one signature may allow different tokens of a tree."""
        return False

    def completions(self, label: Any) -> Iterable[Completion]:
        moves = self.after(label)
        return [(b"", move) for move in (moves if isinstance(moves, list) else [moves])]

    def most_needed(self, depth: int, openers: int) -> float:
        """A bound on the bytes that finish it and the `depth` frames above it, after any further text with
        so many `[` and `{`. Zero leaves that to a frame below."""
        return 0

    def likeness(self) -> Hashable:
        """As for a lexer state. It leaves out the texts that were used, and counts that are far off."""
        return None

    def most_added(self) -> float:
        """A bound on the bytes that the text of a key or an item can add to the ending.

        Zero says that no text is cheaper or dearer than another by more than a character.
        """
        return inf

    def describe(self, inner: str | None) -> str | None:
        """Where in the output it stands, such as `$.people[*]`, given what the frames above it say."""
        return inner

    def position(self) -> Hashable:
        return self

    def room(self) -> Room:
        return ()


class Ended(LexerState):
    """A lexeme that is over. With no frames, as `ending` gives it, it ends a frame instead."""

    __slots__ = ("label",)

    is_final = True

    def __init__(self, label: Hashable) -> None:
        self.label = label

    def split(self, tree: TokenTree) -> Split:
        return (), frozenset([(self.label, tree)])

    def completions(self, frame: Frame) -> Iterable[Completion]:
        return frame.completions(self.label)

    def position(self) -> Hashable:
        return Ended, self.label


def ending(label: Hashable, *frames: Frame) -> Move:
    """The move that hands a label to the last of these frames, or else to the frame below."""
    return Ended(label), frames


class SpecialLexeme(LexerState):
    """One special token. With no name, it is the end of the output."""

    __slots__ = ("special_name",)

    is_shared = True

    def __init__(self, name: str | None) -> None:
        self.special_name = name

    def split(self, tree: TokenTree) -> Split:
        return tree.special(self.special_name), NO_EXITS

    def completions(self, frame: Frame) -> Iterable[Completion]:
        return [(self.special_name or b"", ending(True, frame))]

    def position(self) -> Hashable:
        return SpecialLexeme, self.special_name


END = SpecialLexeme(None)


class Bottom(Frame):
    """The frame below all others. Nothing follows it."""

    __slots__ = ()

    signature, is_lasting = "bottom", True

    def after(self, label: Any) -> Move:
        return END, ()
