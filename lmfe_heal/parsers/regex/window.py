"""Moves a repeat count out of a pattern and into a length range, so that all counts share one mask."""

from lmfe_heal.parsers.regex.lengths import ENDLESS
from lmfe_heal.parsers.regex.pieces import Chain, Loop, Piece, chain, loop


def without_count(piece: Piece) -> tuple[Piece, int, int | None] | None:
    """A piece and a length range that together match what `piece` does, if one count sets its length."""
    items = piece.items if isinstance(piece, Chain) else (piece,)
    varying = [index for index, item in enumerate(items) if item.lengths.least != item.lengths.most]
    candidates = varying or [index for index, item in enumerate(items) if isinstance(item, Loop)]
    if len(candidates) != 1:
        return None
    (index,) = candidates
    counted = items[index]
    if not isinstance(counted, Loop) or not 0 < counted.body.lengths.least == counted.body.lengths.most:
        return None
    if counted.least <= 1 and counted.most in (1, ENDLESS):
        return None
    least, most, *_ = piece.lengths
    free = chain(*items[:index], loop(counted.body, 0, ENDLESS), *items[index + 1 :])
    return free, least, None if most == ENDLESS else most
