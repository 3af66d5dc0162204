"""What one character of a pattern matches in each regex engine."""

from enum import Enum
from string import ascii_letters, digits

from lmfe_heal.caching import shared_cache
from lmfe_heal.parsers.regex import charset
from lmfe_heal.parsers.regex.charset import CharSet
from lmfe_heal.parsers.regex.limits import spend
from lmfe_heal.parsers.regex.nodes import ASCII, DOTALL, IGNORECASE, Atom, Member
from lmfe_heal.parsers.regex.unicode import case_folded, known_to_pydantic, property_class, python_class


class Dialect(str, Enum):
    PYTHON = "Python's re"
    ECMA = "ECMA-262"
    RUST = "Rust's regex, which pydantic uses"


_ASCII_CLASSES = {
    r"\d": charset.of_chars(digits),
    r"\s": charset.of_chars(" \t\n\r\v\f"),
    r"\w": charset.of_chars(ascii_letters + digits + "_"),
}
_ECMA_LINE_ENDS = charset.of_chars("\n\r\u2028\u2029")
_ECMA_SPACE = (
    _ASCII_CLASSES[r"\s"]
    | _ECMA_LINE_ENDS
    | charset.of_chars("\xa0\u1680\u202f\u205f\u3000\ufeff")
    | charset.of_ranges([(0x2000, 0x200B)])
)
_TURKISH_I = charset.of_chars("İı")
NEWLINE = charset.of_char("\n")


def _named(name: str, flags: int, dialect: Dialect) -> CharSet:
    if name == ".":
        line_ends = _ECMA_LINE_ENDS if dialect is Dialect.ECMA else NEWLINE
        return charset.ANY_CHAR if flags & DOTALL else ~line_ends
    if name[1].isupper():
        return ~_named("\\" + name[1].lower() + name[2:], flags, dialect)
    if name[1] == "p":
        return property_class(name) & known_to_pydantic() if dialect is Dialect.RUST else property_class(name)
    if flags & ASCII:
        return _ASCII_CLASSES[name]
    if dialect is Dialect.ECMA:
        return _ECMA_SPACE if name == r"\s" else _ASCII_CLASSES[name]
    return python_class(name) if dialect is Dialect.PYTHON else property_class(name)


def _spelled(member: Member, chars: CharSet, dialect: Dialect) -> str:
    """A member of a class in the syntax of `re`, which folds the case of each kind in its own way."""
    if isinstance(member, int):
        return rf"\U{member:08x}"
    if isinstance(member, str) and len(member) == 2 and dialect is Dialect.PYTHON:
        return member
    return "".join(rf"\U{start:08x}-\U{stop - 1:08x}" for start, stop in chars.ranges())


def _member_chars(member: Member, flags: int, dialect: Dialect) -> CharSet:
    if isinstance(member, str):
        return _named(member, flags, dialect)
    first, last = (member, member) if isinstance(member, int) else member
    return charset.of_ranges([(first, last + 1)])


@shared_cache(2048)
def chars_of(atom: Atom, dialect: Dialect) -> CharSet:
    spend(2 * len(atom.members))
    sets = [_member_chars(member, atom.flags, dialect) for member in atom.members]
    chars = written = sets[0] if len(sets) == 1 else charset.union(sets)
    if atom.flags & IGNORECASE and chars and not all(isinstance(m, str) and len(m) < 3 for m in atom.members):
        spelling = "".join(_spelled(*pair, dialect) for pair in zip(atom.members, sets, strict=True))
        chars = case_folded(chars, f"[{spelling}]", atom.flags & (ASCII | IGNORECASE))
        if dialect is Dialect.RUST:
            chars = (chars - _TURKISH_I) | written
    return ~chars if atom.negated else chars
