"""What a filter or a logits processor is given, in one form."""

import string
from typing import Any

import numpy as np

from lmfe_heal.errors import DeadEndError, Error
from lmfe_heal.healing import Healed, heal, seam_of
from lmfe_heal.masking.budget.spelling import traits_of
from lmfe_heal.masking.budget.steps import shortest_tokens
from lmfe_heal.parsers.public.schemas import recognizer_for_schema
from lmfe_heal.vocabulary import Vocabulary, table_of


def as_healed(constraint: Any, tokenizer: Any) -> Healed:
    """A schema, pattern or parser is a healed prompt of which nothing was rolled back."""
    if isinstance(constraint, Healed):
        return constraint
    known = getattr(tokenizer, "_vocabulary", tokenizer)  # Tokenizer data holds its own.
    vocabulary = known if isinstance(known, Vocabulary) else Vocabulary.from_tokenizer(tokenizer)
    return heal([], vocabulary, recognizer_for_schema(constraint), prefill="", mode=0)


def check_spellable(healed: Healed) -> None:
    """Raises for an output that the vocabulary can't write, as a model could write spaces for a long time."""
    seam = seam_of(healed)
    vocabulary = seam.vocabulary
    if seam.parser is None or traits_of(vocabulary).spells_ascii:
        return
    try:
        shortest_tokens(seam.first_step, vocabulary)
    except DeadEndError:
        tree = table_of(vocabulary).tree
        missing = [sign for sign in string.punctuation if not tree.prefixes_of(sign.encode())]
        hint = f" (it lacks {' '.join(missing)})" if missing else ""
        raise DeadEndError(expected=f"a whole output{hint}") from None
    except Error:
        return  # No ending was found in time, which does not show that there is none.


def is_allowed(bitmask: Any, token_id: int) -> bool:
    return 0 <= token_id < 32 * len(bitmask) and bool(int(bitmask[token_id // 32]) >> token_id % 32 & 1)


def allows_only_end_tokens(bitmask: Any, vocabulary: Vocabulary) -> bool:
    """For the mask of an output that may end: whether it can't go on."""
    return bool(np.count_nonzero(np.unpackbits(bitmask.view(np.uint8))) == len(vocabulary.eos_token_ids))
