"""Greedy decoding from a healed prompt, as a job for `forest`."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lmfe_heal import CharacterLevelParser, Healed, Vocabulary, heal
from lmfe_heal.healing.exact import Weighing
from perf.healing.forest import Job

MODES = ("0", "1", "d1", "d", "r3", "cover", "exact")
MOST_STEPS = 64


class Decoded(NamedTuple):
    prefill: str
    completion: bytes
    passes: int
    """Forward passes up to the first byte past the prompt."""


def decode(
    ids: list[int],
    vocabulary: Vocabulary,
    parser: CharacterLevelParser | None,
    mode: str,
    is_enough: Callable[[bytes], bool],
) -> Job[Decoded]:
    healed: Healed = heal(ids, vocabulary, parser, mode="cover" if mode == "exact" else mode)
    passes = 0
    if mode == "exact":
        weighing = Weighing(healed)
        passes = len(weighing.paths)
        healed = weighing.choose((yield [(*healed.input_ids, *path) for path in weighing.paths]), None)
    matcher, tokens, written, completion = healed.matcher(), tuple(healed.input_ids), b"", b""
    row = np.empty((len(vocabulary) + 31) // 32, np.int32)
    for _ in range(MOST_STEPS):
        passes += not completion
        [logits] = yield [tokens]
        matcher.fill_bitmask(row)
        is_allowed = np.unpackbits(row.view(np.uint8), bitorder="little")[: len(logits)]
        token = int(np.where(is_allowed, logits, -np.inf).argmax())
        matcher.advance(token)
        if (piece := vocabulary.pieces[token]) is None:
            break
        tokens, written = (*tokens, token), written + piece
        completion = written[len(healed.pending) :]
        if completion and is_enough(completion):
            break
    return Decoded(healed.prefill, completion, passes)
