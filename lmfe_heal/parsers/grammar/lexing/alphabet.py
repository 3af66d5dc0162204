"""Cuts the characters into classes that some sets treat alike, so that one of each can speak for it."""

from functools import lru_cache
from string import ascii_lowercase, ascii_uppercase, digits, punctuation
from typing import NamedTuple

from lmfe_heal.caching import shared_cache
from lmfe_heal.parsers.regex import charset
from lmfe_heal.parsers.regex.charset import CharSet
from lmfe_heal.parsers.regex.spelling import UTF8, Outcome, template_for

_WIDE = charset.of_ranges([(0x80, charset.CODE_POINTS)])
_READABLE_FIRST = [
    sum(1 << ord(char) for char in chars)
    for chars in (ascii_lowercase, digits, ascii_uppercase, " ", punctuation, "\n", map(chr, range(0x80)))
]


class Partition(NamedTuple):
    codes: tuple[int, ...]
    """A code point of each class: first those in ASCII, the readable ahead, then the wide ones."""
    first_bytes: tuple[int, ...]
    """For each class, the bytes that its characters start with, as bits."""
    ascii_count: int
    byte_classes: bytes
    """0 for a byte that starts no class, then the ASCII classes, then the `leads`."""
    leads: tuple[Outcome, ...]
    """What the first byte of a wide character leaves open, by the numbers of the wide classes."""


@shared_cache(4096)
def _halves(chars: CharSet) -> tuple[int, CharSet]:
    """Its ASCII as bits, and the rest. Most sets differ only in the first, which is quick to work with."""
    bits = 0
    for start, stop in chars.ranges():
        if start >= 0x80:
            break
        bits |= (1 << min(stop, 0x80)) - (1 << start)
    return bits, chars & _WIDE if chars and chars.edges[-1] > 0x80 else charset.NO_CHAR


@lru_cache(maxsize=4096)
def _ascii_class(bits: int) -> tuple[int, int, int, int]:
    """How readable it is, its most readable member, its bits, and its members as a table of 0 and 1."""
    rank, best = next((rank, bits & kind) for rank, kind in enumerate(_READABLE_FIRST) if bits & kind)
    return rank, (best & -best).bit_length() - 1, bits, int.from_bytes(table_of(bits), "little")


@shared_cache(512)
def _wide_classes(
    sets: frozenset[CharSet],
) -> tuple[tuple[int, ...], tuple[int, ...], bytes, tuple[Outcome, ...]]:
    cells = tuple([cell for cell, _ in charset.cells(sets)])
    classes, leads = template_for(UTF8, cells).row
    first_bytes = [0] * len(cells)
    for byte in range(0xC0, 0x100):
        for number in leads[classes[byte] - 1][1] if classes[byte] else ():
            first_bytes[number] |= 1 << byte
    return tuple([cell.edges[0] for cell in cells]), tuple(first_bytes), classes, leads


@shared_cache(4096)
def partition(sets: frozenset[CharSet]) -> Partition:
    """Characters that are in none of the sets are left out."""
    halves = [_halves(chars) for chars in sets]
    cells, covered = list[int](), 0
    for bits in {bits for bits, _ in halves if bits}:
        if bits & covered:
            cells = [part for cell in cells for part in (cell & bits, cell & ~bits) if part]
        if bits & ~covered:
            cells.append(bits & ~covered)
        covered |= bits
    classes = sorted(map(_ascii_class, cells))
    codes, first_bytes, wide_table, leads = _wide_classes(frozenset([wide for _, wide in halves if wide]))
    table = sum([number * members for number, (_, _, _, members) in enumerate(classes, 1)])
    table += int.from_bytes(wide_table.translate(_shifted(len(classes))), "little") if leads else 0
    return Partition(
        (*[code for _, code, _, _ in classes], *codes),
        (*[bits for _, _, bits, _ in classes], *first_bytes),
        len(classes),
        table.to_bytes(256, "little"),
        leads,
    )


@lru_cache(maxsize=129)
def _shifted(by: int) -> bytes:
    return bytes([0, *range(1 + by, 256)]).ljust(256, b"\0")


@lru_cache(maxsize=1024)
def table_of(bits: int) -> bytes:
    """The `byte_table` of the bytes whose bits are set."""
    return f"{bits:0256b}"[::-1].encode().translate(bytes.maketrans(b"01", b"\0\1"))


def bits_of(table: bytes | None) -> int:
    return int(table.translate(bytes.maketrans(b"\0\1", b"01"))[::-1], 2) if table else 0
