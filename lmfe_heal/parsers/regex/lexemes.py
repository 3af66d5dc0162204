"""A language as a byte automaton."""

from __future__ import annotations

from collections.abc import Sequence

from lmfe_heal.parsers.lexeme import Lexeme, Row
from lmfe_heal.parsers.regex.language import Language
from lmfe_heal.parsers.regex.sharing import interned, remember
from lmfe_heal.parsers.regex.spelling import UTF8, Stage, Template, template_for

ListedRow = tuple[bytes, tuple[Lexeme | None, ...]]


class TextLexeme(Lexeme):
    """Its length is the number of characters still to be completed."""

    __slots__ = ()

    language: Language | None = None
    """What may follow, if this state lies between two characters."""

    def forget(self) -> None:
        self.known_row = None


class BetweenChars(TextLexeme):
    __slots__ = ("language",)

    counts = True
    language: Language
    spelling: Stage

    def __init__(self, language: Language) -> None:
        super().__init__()
        self.language = language

    def expand(self) -> ListedRow:
        moves = self.language.live_moves()
        template = template_for(self.spelling, tuple([chars for chars, _ in moves]))
        return _row(self, template, [interned(type(self), target) for _, target in moves])

    def fits(self, least: int, most: int | None) -> bool:
        return self.language.fits(least, most)

    def stretches_from(self) -> int | None:
        return self.language.stretches_from()


class _InsideChar(TextLexeme):
    __slots__ = ("targets", "template")

    def __init__(self, template: Template, *targets: BetweenChars) -> None:
        super().__init__()
        self.template = template
        self.targets = targets

    def expand(self) -> Row:
        return _row(self, self.template, self.targets)

    def fits(self, least: int, most: int | None) -> bool:
        return any(target.fits(least - 1, None if most is None else most - 1) for target in self.targets)

    def stretches_from(self) -> int | None:
        starts = [target.stretches_from() for target in self.targets]
        first = min((start for start in starts if start is not None), default=None)
        if first is None or any(target.fits(0, first - 1) for target in self.targets):
            return None
        return first + 1


def _row(state: TextLexeme, template: Template, targets: Sequence[BetweenChars]) -> ListedRow:
    classes, outcomes = template.row
    following: list[Lexeme | None] = [None]
    for inner, numbers in outcomes:
        if inner is None:
            following.append(targets[numbers[0]])
        else:
            following.append(interned(_InsideChar, inner, *[targets[number] for number in numbers]))
    remember(state)
    return classes, tuple(following)


class _Utf8(BetweenChars):
    __slots__ = ("label",)

    spelling = UTF8

    def __init__(self, language: Language) -> None:
        super().__init__(language)
        self.label = True if language.accepts_empty else None


def utf8_lexeme(language: Language) -> Lexeme:
    """The words of a language that has some, in UTF-8. Its label is True where one is complete."""
    return interned(_Utf8, language)
