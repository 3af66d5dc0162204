"""The end of a prompt's ids, and the classic rules for how much of it to roll back."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from lmfe_heal.errors import UsageError
from lmfe_heal.vocabulary import Vocabulary, table_of


def spell(ids: Sequence[int], vocabulary: Vocabulary) -> bytes:
    piece_of = table_of(vocabulary).piece
    return b"".join([piece_of(token) or b"" for token in ids])


def last_pieces(
    ids: Sequence[int], vocabulary: Vocabulary, names: Mapping[int, bytes] | None = None
) -> Iterator[bytes]:
    """The prompt's pieces from the last one backwards. A token with no text and no name is a barrier."""
    piece_of = table_of(vocabulary).piece
    for token in reversed(ids):
        try:
            piece = piece_of(token)
        except TypeError:
            raise UsageError(f"a prompt is text or token ids, but this one holds {token!r:.80}") from None
        if piece is None and (piece := (names or {}).get(token)) is None:
            return
        yield piece


def last_bytes(ids: Sequence[int], vocabulary: Vocabulary, size: int) -> bytes:
    """What the prompt's last tokens spell: `size` bytes or a little more, or all since a barrier."""
    pieces = []
    for piece in last_pieces(ids, vocabulary):
        pieces.append(piece)
        size -= len(piece)
        if size <= 0:
            break
    return b"".join(reversed(pieces))


def removable(ids: Sequence[int], vocabulary: Vocabulary) -> Iterator[bytes]:
    """The `last_pieces` that may be rolled back. The first token stays, as a model needs some input."""
    return islice(last_pieces(ids, vocabulary), max(len(ids) - 1, 0))


def count_fixed(ids: Sequence[int], vocabulary: Vocabulary, most: int) -> int:
    return sum(1 for _ in islice(removable(ids, vocabulary), most))


def count_coverable(ids: Sequence[int], vocabulary: Vocabulary) -> int:
    """How many tokens go, if they go one by one while a single token can cover all that went."""
    count, suffix = 0, b""
    for piece in removable(ids, vocabulary):
        suffix = piece + suffix
        if not table_of(vocabulary).tree.starting_with(suffix):
            break
        count += 1
    return count
