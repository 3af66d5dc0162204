"""The `cover` mode: the token sequences that the tokenizer could give a text that begins with the prompt.

Hayase et al. call them the valid covering tree (arXiv 2506.14123). `tree` builds it from the answers of
the real encoder, `groups` keeps the questions few, and `superset` serves where that can't be done.
"""

from collections.abc import Sequence

from lmfe_heal.healing.branches import Branch
from lmfe_heal.healing.cover.superset import count_spannable
from lmfe_heal.healing.cover.tree import covering_tree
from lmfe_heal.vocabulary import Vocabulary


def cover(ids: Sequence[int], vocabulary: Vocabulary) -> tuple[int, Branch | None]:
    """How many tokens go, and how they may be written again (None: in any tokens)."""
    return covering_tree(ids, vocabulary) or (count_spannable(ids, vocabulary), None)
