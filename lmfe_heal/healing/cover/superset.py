"""A rollback that is far enough for any tokenizer, found from the pieces alone."""

from collections.abc import Sequence
from itertools import islice

from lmfe_heal.healing.rollback import last_bytes, removable, spell
from lmfe_heal.vocabulary import Vocabulary, table_of

MOST_TOKENS = 32
"""`cover` never rolls back more."""

_LONGEST_TOKEN = 256


def count_spannable(ids: Sequence[int], vocabulary: Vocabulary) -> int:
    """How many tokens follow the last boundary that no token can span, whatever text comes next.

    Every spelling has a boundary there, so what comes later can't change the tokens before it.
    """
    sizes = [len(piece) for piece in islice(removable(ids, vocabulary), MOST_TOKENS)]
    text = last_bytes(ids, vocabulary, sum(sizes) + _LONGEST_TOKEN)
    boundary = len(text)
    for count, size in enumerate(sizes):
        if not any(_spans(text, start, boundary, vocabulary) for start in _starts_before(boundary)):
            return count
        boundary -= size
    return len(sizes)


def _starts_before(boundary: int) -> range:
    return range(boundary - 1, max(boundary - _LONGEST_TOKEN, -1), -1)


def _spans(text: bytes, start: int, boundary: int, vocabulary: Vocabulary) -> bool:
    """Whether a token that agrees with the text can begin at `start` and go on past `boundary`."""
    table = table_of(vocabulary)
    tree, ahead = table.tree, text[start:]
    if not tree.starting_with(text[start : boundary + 1]):
        return False
    longest = spell([*tree.prefixes_of(ahead)[-1:]], vocabulary)
    runs_past_the_end = any(table.piece(token) != ahead for token in tree.starting_with(ahead))
    return runs_past_the_end or start + len(longest) > boundary
