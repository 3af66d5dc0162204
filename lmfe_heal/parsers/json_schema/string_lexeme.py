"""The body of a JSON string and its closing quote, for any language of decoded texts."""

from json.encoder import encode_basestring

from lmfe_heal.parsers.engine.dfa import ANY_BYTE, DfaState
from lmfe_heal.parsers.regex.charset import CODE_POINTS
from lmfe_heal.parsers.regex.counting import with_registers
from lmfe_heal.parsers.regex.language import Language
from lmfe_heal.parsers.regex.lexemes import BetweenChars, ListedRow, TextState
from lmfe_heal.parsers.regex.sharing import interned
from lmfe_heal.parsers.regex.spelling import UTF8, Edge, Stage, digit_edges

_QUOTE, _BACKSLASH = b'"\\'
_HEX = [f"{digit:x}{digit:X}".encode() for digit in range(16)]


def quoted(text: str) -> bytes:
    return encode_basestring(text).encode()


def _fixed(spellings: bytes, then: Stage) -> Edge:
    """An edge for a byte that tells nothing of the code point."""
    return Edge(spellings, ((0, CODE_POINTS),), 0, then)


def _hex_digits(count: int, size: int = 1, then: Stage | None = None) -> Stage:
    """That many hex digits, of which the last selects `size` code points."""
    stage = Stage(digit_edges(_HEX, size, then))
    return stage if count == 1 else _hex_digits(count - 1, 16 * size, stage)


def _after_backslash_u() -> Stage:
    last_two = _hex_digits(2)
    low_surrogate = Stage(digit_edges(_HEX[0xC:], 0x100, last_two))
    for spellings in (b"dD", b"u", b"\\"):
        low_surrogate = Stage((_fixed(spellings, low_surrogate),))
    high_surrogate = digit_edges(_HEX[8:0xC], 0x40000, _hex_digits(2, 0x400, low_surrogate), start=0x10000)
    after_d = Stage(digit_edges(_HEX[:8], 0x100, last_two, start=0xD000) + high_surrogate)
    edges = list(digit_edges(_HEX, 0x1000, Stage(digit_edges(_HEX, 0x100, last_two))))
    edges[0xD] = Edge(_HEX[0xD], ((0xD000, 0xD800), (0x10000, CODE_POINTS)), 0, after_d)
    return Stage(tuple(edges))


def _after_backslash() -> Stage:
    short = zip(b'"\\/bfnrt', b'"\\/\b\f\n\r\t', strict=True)
    edges = [Edge(bytes([letter]), ((code, code + 1),), code, None) for letter, code in short]
    return Stage((*edges, _fixed(b"u", _after_backslash_u())))


class _Closed(TextState):
    __slots__ = ()

    followers = ANY_BYTE
    label = is_final = True

    def fits(self, least: int, most: int | None) -> bool:
        return least <= 0 and (most is None or most >= 0)


CLOSED: TextState = _Closed()
"""After the closing quote of any string."""


class _StringBody(BetweenChars):
    __slots__ = ()

    spelling = Stage(
        (_fixed(b"\\", _after_backslash()),),
        verbatim=((0x20, _QUOTE), (_QUOTE + 1, _BACKSLASH), (_BACKSLASH + 1, 0x80)),
        wide=UTF8.wide,
    )

    def spell(self, word: str) -> bytes:
        return quoted(word)[1:]

    def expand(self) -> ListedRow:
        classes, targets = super().expand()
        if not self.language.accepts_empty:
            return classes, targets
        return classes[:_QUOTE] + bytes([len(targets)]) + classes[_QUOTE + 1 :], (*targets, CLOSED)


def string_dfa(language: Language) -> DfaState:
    """The state after the opening quote. `language` must not be empty."""
    return with_registers(interned(_StringBody, language))
