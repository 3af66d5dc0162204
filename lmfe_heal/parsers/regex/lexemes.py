"""A language as a byte automaton."""

from collections.abc import Callable, Iterator, Sequence

from lmfe_heal.caching import shared_cache
from lmfe_heal.parsers.engine.dfa import DfaState, Row
from lmfe_heal.parsers.regex.language import Language
from lmfe_heal.parsers.regex.sharing import interned, remember
from lmfe_heal.parsers.regex.short_words import short_words
from lmfe_heal.parsers.regex.spelling import UTF8, Stage, Template, template_for

_CHARACTERS_TRIED = 3

ListedRow = tuple[bytes, tuple[DfaState | None, ...]]


class TextState(DfaState):
    """Its length is the number of characters still to be completed."""

    __slots__ = ()

    def languages(self) -> list[Language]:
        """What may follow, once a character that has been begun is complete."""
        return []

    def rewritten(self, rewrite: Callable[[Language], Language]) -> "TextState":
        """The same point in a character, with other `languages`."""
        return self


class BetweenChars(TextState):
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

    def languages(self) -> list[Language]:
        return [self.language]

    def rewritten(self, rewrite: Callable[[Language], Language]) -> "BetweenChars":
        return interned(type(self), rewrite(self.language))

    def spell(self, word: str) -> bytes:
        """The bytes that finish the lexeme with a word of its language."""
        return word.encode()

    def last_words(self, least: int, most: int | None) -> list[Iterator[bytes]]:
        return [map(self.spell, short_words(self.language, least, most))]

    def fits(self, least: int, most: int | None) -> bool:
        return self.language.fits(least, most)

    def stretches_from(self) -> int | None:
        return self.language.stretches_from()


class _InsideChar(TextState):
    __slots__ = ("targets", "template")

    def __init__(self, template: Template, *targets: BetweenChars) -> None:
        super().__init__()
        self.template = template
        self.targets = targets

    def expand(self) -> Row:
        return _row(self, self.template, self.targets)

    def languages(self) -> list[Language]:
        return [target.language for target in self.targets]

    def rewritten(self, rewrite: Callable[[Language], Language]) -> TextState:
        return interned(_InsideChar, self.template, *[target.rewritten(rewrite) for target in self.targets])

    def last_words(self, least: int, most: int | None) -> list[Iterator[bytes]]:
        least, most = max(0, least - 1), None if most is None else most - 1
        ends = [(text, end) for text, end in _character_ends(self) if end.fits(least, most)]
        ends.sort(key=lambda pair: len(pair[0]) + max(least, pair[1].language.lengths.least))
        return [map(text.__add__, end.last_words(least, most)[0]) for text, end in ends[:_CHARACTERS_TRIED]]

    def fits(self, least: int, most: int | None) -> bool:
        return any(target.fits(least - 1, None if most is None else most - 1) for target in self.targets)

    def stretches_from(self) -> int | None:
        starts = [target.stretches_from() for target in self.targets]
        first = min((start for start in starts if start is not None), default=None)
        if first is None or any(target.fits(0, first - 1) for target in self.targets):
            return None
        return first + 1


@shared_cache(1024)
def _character_ends(state: DfaState) -> list[tuple[bytes, BetweenChars]]:
    return [(text, end) for text, end in state.paths(lambda end: end.counts) if isinstance(end, BetweenChars)]


def _row(state: TextState, template: Template, targets: Sequence[BetweenChars]) -> ListedRow:
    classes, outcomes = template.row
    following: list[DfaState | None] = [None]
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


def utf8_dfa(language: Language) -> TextState:
    """The words of a language that has some, in UTF-8. Its label is True where one is complete."""
    return interned(_Utf8, language)
