"""One value under a constraint, in a notation that is not JSON."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from lmfe_heal.caching import shared_cache
from lmfe_heal.chat.replies.formats import KEY, Listing, Notation, Wrapping
from lmfe_heal.chat.replies.notes import Role, note
from lmfe_heal.chat.replies.placeholders import filled
from lmfe_heal.errors import SchemaError
from lmfe_heal.parsers.combinators.documents import Document
from lmfe_heal.parsers.combinators.free_text import Text, without
from lmfe_heal.parsers.combinators.leaves import Literal
from lmfe_heal.parsers.combinators.markup import MAX_SPACE, first_tag
from lmfe_heal.parsers.combinators.nodes import Node
from lmfe_heal.parsers.combinators.raw_quote import RawQuote
from lmfe_heal.parsers.combinators.shared import Shared
from lmfe_heal.parsers.combinators.transcripts import Chain, Switch, one_of
from lmfe_heal.parsers.json_schema.logic.constraints import Constraint, of_kinds
from lmfe_heal.parsers.json_schema.logic.graph import Graph
from lmfe_heal.parsers.json_schema.logic.strings import ALL_STRINGS, Strings, TextShape
from lmfe_heal.parsers.json_schema.logic.values import ARRAY, CONTAINERS, FALSE, NULL, OBJECT, STRING, TRUE
from lmfe_heal.parsers.json_schema.recognizer import JsonRecognizer
from lmfe_heal.parsers.regex import word_lists
from lmfe_heal.parsers.regex.language import Language, all_of
from lmfe_heal.parsers.regex.schema_pattern import language_of

_ATOMS = {NULL: ("null", "None"), TRUE: ("true", "True"), FALSE: ("false", "False")}
_ATOM_KINDS = NULL | TRUE | FALSE
_UNESCAPED = r"[^'\\\n]*"
_ESCAPED = r"(?:[^'\\\n]|\\[\\'nrt]|\\x[0-9a-f]{2})*"


class Values(NamedTuple):
    """Makes the nodes for the values of one tool."""

    parser: JsonRecognizer
    graph: Graph
    notation: Notation
    container: Callable[[Values, Constraint, int], Node | None]
    """An object or an array in the notation's own way, if that can hold it."""

    def wrapped(self, constraint: Constraint, listing: Listing, key: str | None) -> Node:
        """From after the key, if the listing has keys. Raw text is a string only if it is no other value."""
        is_common = constraint.is_long_lived and not constraint.allowed_kinds() & CONTAINERS
        if is_common and not listing.repeats_key:
            return _common_value(constraint, listing, self.notation, self.parser.style.max_whitespace)
        return self._wrapped(constraint, listing, key)

    def _wrapped(self, constraint: Constraint, listing: Listing, key: str | None) -> Node:
        options, word = [], key if key and listing.repeats_key else ""
        for wrapping in sorted(listing.wrappings, key=lambda each: each.spelling == "raw"):
            if not (kinds := wrapping.kinds & constraint.allowed_kinds()):
                continue
            before, is_raw = wrapping.before.rpartition(KEY)[2], wrapping.spelling == "raw"
            if is_raw:
                spellings = list(_strings(constraint.scalars(STRING), _raw_texts(wrapping, listing, word)))
            else:
                spellings = list(self._spellings(constraint, kinds, wrapping))
                is_json = not (kinds & _ATOM_KINDS or wrapping.spelling == "python" or self.notation.arrays)
                before = before_json(before, self.parser) if is_json else before
            if spellings:
                opening, closing = (filled(text, word, is_exact=is_raw) for text in (before, wrapping.after))
                options.append(Chain(opening, one_of(spellings), note(), closing))
        if not options:
            raise SchemaError(f"each value of {key or 'an item'!r} holds what ends one in this format")
        return one_of(options)

    def _spellings(self, constraint: Constraint, kinds: int, wrapping: Wrapping) -> Iterator[Node]:
        for kind, (word, python_word) in _ATOMS.items():
            if kind & kinds:
                kinds &= ~kind
                words = [word, python_word] if self.notation.is_python else [word]
                yield Chain(note(adds=word), one_of(map(Literal, words)))
        if wrapping.spelling == "python":
            strings = constraint.scalars(STRING)
            # An escape would count as several characters against a length or a pattern.
            is_free = strings.shapes == ALL_STRINGS.shapes
            language = language_of(_ESCAPED if is_free else _UNESCAPED)
            for text in _strings(strings, language, Role.PYTHON_STRING):
                yield Chain(Literal("'"), text, Literal("'"))
        for kind in (OBJECT, ARRAY):
            if kind & kinds and (own := self.container(self, constraint, kind)):
                kinds = kinds if self.notation.takes_json else kinds & ~kind
                yield own
        if kinds:
            part = constraint if kinds == constraint.allowed_kinds() else constraint & of_kinds(kinds)
            yield Chain(note(Role.JSON), Document(self.parser, Graph(part, [], lender=self.graph)))


@shared_cache(256)
def _common_value(constraint: Constraint, listing: Listing, notation: Notation, max_whitespace: int) -> Node:
    """For a constraint that many schemas have, such as that of any string."""
    parser = JsonRecognizer(max_whitespace=max_whitespace)
    values = Values(parser, Graph(constraint, []), notation, lambda *_: None)
    return Shared(values._wrapped(constraint, listing, None))


def before_json(markup: str, parser: JsonRecognizer) -> str:
    """A document reads whitespace itself, and two readings of it would be slower than one."""
    return markup.rstrip() if parser.style.max_whitespace >= MAX_SPACE else markup


def _strings(strings: Strings, writable: Language, role: Role = Role.RAW_STRING) -> Iterator[Node]:
    if words := [word for word in sorted(strings.words) if word and writable.matches(word)]:
        yield Chain(note(role, '"'), Switch(dict.fromkeys(words, Chain())), note(adds='"'))
    if "" in strings.words:
        yield note(adds='""')
    for shape in strings.shapes:
        if shape.source:
            if quotes := shape.merge(TextShape(writable)).quotes():
                yield Chain(note(role, '"'), RawQuote(quotes), note(adds='"'))
            continue
        language = shape.language & writable
        language &= ~word_lists.one_of(shape.excluded) if shape.excluded else language
        if language.fits(shape.least, shape.most):
            yield Chain(note(role, '"'), Text(language, lengths=(shape.least, shape.most)), note(adds='"'))


@shared_cache(64)
def _raw_texts(wrapping: Wrapping, listing: Listing, key: str) -> Language:
    """Those that hold nothing that would end them, or pass for another wrapping."""
    ends = [first_tag(wrapping.after.replace(KEY, key))]
    if len(ends[0]) <= 1:  # A lone quote ends a string only where a member may end.
        ends = [wrapping.after + sequel.strip()[:1] for sequel in (listing.separator, listing.closing)]
    others = [each.before for each in listing.wrappings if each.spelling == "raw" and each is not wrapping]
    ends += [other.removeprefix(wrapping.before) for other in others if other.startswith(wrapping.before)]
    return all_of([without(end) for end in ends if end])
