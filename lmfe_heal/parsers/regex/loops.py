"""Finds and changes the repeats that a plain language is in, or has still to come to."""

from collections.abc import Callable, Iterable

from lmfe_heal.caching import shared_cache
from lmfe_heal.parsers.regex.language import ANY, Language, any_of
from lmfe_heal.parsers.regex.linking import Then, link
from lmfe_heal.parsers.regex.pieces import Chain, Fork, Loop, Piece

LARGE = 256
"""A language with no more `rounds` than this has few enough states to build them all."""

NEAR = 4
"""A count up to this is left as it is."""


def _terms(languages: Iterable[Language], rounds: int) -> list[Language]:
    """The terms that hold a count over `rounds`, each after those that it is made of."""
    done: dict[Language, None] = {}
    pending = [language for language in languages if language.rounds > rounds]
    while pending:
        term = pending[-1]
        inner = [part for part in _parts(term) if part.rounds > rounds and part not in done]
        if inner:
            pending += inner
        else:
            done[pending.pop()] = None
    return list(done)


def _parts(term: Language) -> list[Language]:
    return [term.then] if isinstance(term, Then) else [part for part in term.branches() if part is not term]


def loops_in(languages: Iterable[Language]) -> list[Loop]:
    """Those with a count that is not near, in an order that equal shapes share."""
    found = {term.piece for term in _terms(languages, NEAR) if isinstance(term, Then)}
    loops = [piece for piece in found if isinstance(piece, Loop) and piece.rounds > NEAR * piece.body.rounds]
    return sorted(loops, key=lambda loop: (id(loop.body), loop.least, loop.most, loop.register))


def relinked(
    language: Language, join: Callable[[Piece, Language], Language] = link, tail: Language | None = None
) -> Language:
    """Built again with `join` for `link`. A `tail` takes the place of all that has only near counts."""
    built: dict[Language, Language] = {}
    for term in _terms([language], NEAR):
        parts = [built.get(part, tail or part) for part in _parts(term)]
        built[term] = join(term.piece, parts[0]) if isinstance(term, Then) else any_of(parts)
    return built.get(language, tail or language)


@shared_cache(1024)
def needs(piece: Piece) -> tuple[int, int]:
    """The longest match with no optional round, and a bound on what the rounds that are open add to it."""
    if isinstance(piece, Loop):
        whole, more = needs(piece.body)
        return piece.least * whole, whole + more
    if isinstance(piece, Chain | Fork):
        join, parts = (sum, piece.items) if isinstance(piece, Chain) else (max, piece.options)
        return join([needs(part)[0] for part in parts]), join([needs(part)[1] for part in parts])
    return 1, 0


def ample_length(language: Language) -> int:
    """After any text: if a word has n characters or more, one has from n to n plus this.

    It leaves out the rounds that a register asks for.
    """

    def weigh(term: Language) -> int:
        if not isinstance(term, Then):
            return 0 if _parts(term) or term is ANY else term.lengths.most
        whole, more = needs(term.piece)
        is_held = isinstance(term.piece, Loop) and term.piece.register and term.piece.least > NEAR
        return more if is_held else whole + more

    return _heaviest_path(language, weigh)


def occurrences(language: Language, loop: Loop) -> int:
    """The most times that one word comes to this loop."""
    return _heaviest_path(language, lambda term: isinstance(term, Then) and term.piece is loop)


def _heaviest_path(language: Language, weigh: Callable[[Language], int]) -> int:
    weights: dict[Language, int] = {}
    for term in _terms([language], 0):
        weights[term] = weigh(term) + max([weights[part] for part in _parts(term)], default=0)
    return weights[language]
