"""How well a model goes on from a cut, in each mode."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from lmfe_heal import Vocabulary
from lmfe_heal.healing.rollback import spell
from perf.healing.decoding import MODES, MOST_STEPS, decode
from perf.healing.forest import Job, run_together
from perf.healing.texts import Cut

CONTEXT_TOKENS = 24
MATCHED_BYTES = 16
PEER = "transformers"
_BATCH = 16


def records(model: Any, tokenizer: Any, cuts: Sequence[Cut], first: int, peer_cuts: int) -> Iterator[dict]:
    """One record for each cut from `first` on. The peer is slow, so it gets the first `peer_cuts` only."""
    vocabulary = Vocabulary.from_tokenizer(tokenizer)
    for start in range(first, len(cuts), _BATCH):
        batch, jobs = range(start, min(start + _BATCH, len(cuts))), {}
        for index in batch:
            ids, truth = tokenizer.encode(cuts[index].prompt)[-CONTEXT_TOKENS:], cuts[index].rest.encode()
            for mode in MODES:
                jobs[index, mode] = _ours(ids, truth, vocabulary, mode)
            if index < peer_cuts:
                jobs[index, PEER] = _peer(ids, truth, vocabulary, model, tokenizer)
        outcomes = dict(zip(jobs, run_together(model, list(jobs.values())), strict=True))
        for index in batch:
            modes = {mode: outcome for (owner, mode), outcome in outcomes.items() if owner == index}
            yield {"kind": cuts[index].kind, "modes": modes}


def _is_settled(completion: bytes, truth: bytes) -> bool:
    return len(completion) >= MATCHED_BYTES or not truth.startswith(completion)


def _marks(completion: bytes, truth: bytes) -> dict[str, bool]:
    return {"next": completion[:1] == truth[:1], "match": completion.startswith(truth[:MATCHED_BYTES])}


def _ours(ids: list[int], truth: bytes, vocabulary: Vocabulary, mode: str) -> Job[dict]:
    decoded = yield from decode(ids, vocabulary, None, mode, lambda text: _is_settled(text, truth))
    return {**_marks(decoded.completion, truth), "passes": decoded.passes}


def _peer(ids: list[int], truth: bytes, vocabulary: Vocabulary, model: Any, tokenizer: Any) -> Job[dict]:
    """What `generate(token_healing=True)` does. It strips the prompt, so it has to write any last spaces."""
    started = time.process_time()
    try:
        tokens = tuple(model.heal_tokens(torch.tensor([ids]), tokenizer)[0].tolist())
    except KeyError:  # It does not find some last tokens in its own trie.
        return {"raised": True}
    if not tokens:  # It has stripped a prompt of spaces to nothing, on which `generate` fails.
        return {"raised": True}
    seconds = time.process_time() - started
    prompt = tokenizer.decode(ids).lstrip().encode()
    for _ in range(MOST_STEPS):
        text = spell(tokens, vocabulary)
        if _is_settled(text[len(prompt) :], truth) or text[: len(prompt)] != prompt[: len(text)]:
            break
        [logits] = yield [tokens]
        if vocabulary.pieces[token := int(logits.argmax())] is None:
            break
        tokens += (token,)
    completion = text[len(prompt) :] if text.startswith(prompt) else b""
    return {**_marks(completion, truth), "seconds": seconds}
