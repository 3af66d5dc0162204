"""The tokens that a constraint leaves no choice about."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from itertools import accumulate

import numpy as np

from lmfe_heal.errors import Error
from lmfe_heal.kernel import fill
from lmfe_heal.masking.budget.spelling import traits_of
from lmfe_heal.masking.masks import Masks
from lmfe_heal.masking.steps import StateStep, Step
from lmfe_heal.parsers.engine.state import State
from lmfe_heal.parsers.engine.tables import Tables
from lmfe_heal.parsers.engine.tokens import Tokens
from lmfe_heal.vocabulary import Vocabulary

MOST_FORCED = 1024
"""The bytes, and the tokens, that one call looks ahead."""

_LEADS = ("", "\n", "\n\n0")
"""What is put before a text until the tokenizer starts a token at it, and adds no space of its own."""


def forced_tokens(step: Step, vocabulary: Vocabulary) -> list[int]:
    forced: list[int] = []
    while len(forced) < MOST_FORCED:
        before = len(forced)
        for token in _proposals(step, vocabulary):
            following = step.after(token, vocabulary)
            if following is None:  # A budget or a healing mode forbids the usual split.
                break
            step = following
            forced.append(token)
        if len(forced) == before and (token_left := _only_token(step, vocabulary)):
            forced.append(token_left[0])
            step = token_left[1]
        if len(forced) == before:
            break
    return forced


def _only_token(step: Step, vocabulary: Vocabulary) -> tuple[int, Step] | None:
    if step.can_end():
        return None
    token = _sole(step.tokens(vocabulary), step.masks.store.words)
    following = None if token is None else step.after(token, vocabulary)
    return None if token is None or following is None else (token, following)


def _sole(tokens: Tokens, words: int) -> int | None:
    """The member of a set of one."""
    row = np.empty(words, np.uint32)
    fill(row, words, tokens)
    if np.count_nonzero(row) != 1:
        return None
    word = int(row.argmax())
    bits = int(row[word])
    return 32 * word + bits.bit_length() - 1 if bits.bit_count() == 1 else None


def _proposals(step: Step, vocabulary: Vocabulary) -> list[int]:
    plain = step.unrestricted()
    if plain is None:
        return []
    text, state = _forced_text(plain.state, Masks(Tables(plain.masks.tables.limits), byte_vocabulary()))
    if not text:
        return []
    settled = _settled(text, state, plain, vocabulary)
    tokens = _split(text, vocabulary)
    ends = accumulate([len(vocabulary._piece(token) or b"") for token in tokens])
    return [token for token, end in zip(tokens, ends, strict=True) if end <= settled]


@cache
def byte_vocabulary() -> Vocabulary:
    """Each byte is the token of that number."""
    return Vocabulary([bytes((byte,)) for byte in range(256)], eos_token_ids=[])


def _forced_text(state: State, masks: Masks) -> tuple[bytes, State]:
    """The bytes that must come next, and the state after them."""
    text = bytearray()
    while len(text) < MOST_FORCED and not state.can_end() and not state.special_names():
        byte = _sole(masks.allowed(state), 256 // 32)
        if byte is None or (following := state.feed(bytes((byte,)))) is None:
            break
        text.append(byte)
        state = following
    return bytes(text), state


def _settled(text: bytes, after: State, plain: StateStep, vocabulary: Vocabulary) -> int:
    """The first offset from which an allowed token reaches past the text."""
    for offset in range(max(0, len(text) - traits_of(vocabulary).longest_piece), len(text)):
        for _, rest in plain.masks.tree.along((text,), offset)[1]:
            if plain.masks.tokens(after, rest):
                return offset
    return len(text)


def _split(text: bytes, vocabulary: Vocabulary) -> list[int]:
    """The tokenizer's own split of as much of the text as it can spell, or else the longest tokens first."""
    whole = text.decode(errors="ignore")
    if vocabulary._encoder is not None and whole and text.startswith(whole.encode()):
        for lead in _LEADS:
            try:
                tokens = vocabulary._encoder.encode(lead + whole)
            except Error:  # The tokenizer's library is not installed, and its pieces are all that is known.
                break
            pieces = [vocabulary._piece(token) or b"\xff" for token in tokens]
            sizes = list(accumulate(map(len, reversed(pieces))))
            if (size := len(whole.encode())) in sizes:
                count = sizes.index(size) + 1
                if b"".join(pieces[-count:]) == text[:size]:
                    return tokens[-count:]
    return list(_longest_first(text, vocabulary))


def _longest_first(text: bytes, vocabulary: Vocabulary) -> Iterator[int]:
    while text and (tokens := vocabulary._tree.prefixes_of(text)):
        yield tokens[-1]
        text = text[len(vocabulary._piece(tokens[-1]) or b"") :]
