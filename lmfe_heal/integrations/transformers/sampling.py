"""Samples for rows that each have their own settings, outside `generate`."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import transformers

from lmfe_heal.generation.draw import Draw
from lmfe_heal.generation.row import Row
from lmfe_heal.masking.devices import send


@dataclass(frozen=True, kw_only=True)
class Warping:
    """How logits become the probabilities to draw from, in `generate`'s order."""

    temperature: float
    top_k: int
    top_p: float
    min_p: float
    typical_p: float

    def warpers(self) -> list[Any]:
        kinds = [
            (transformers.TemperatureLogitsWarper, float(self.temperature), 1),
            (transformers.TopKLogitsWarper, self.top_k, 0),
            (transformers.TopPLogitsWarper, self.top_p, 1),
            (transformers.MinPLogitsWarper, self.min_p, 0),
            (transformers.TypicalLogitsWarper, self.typical_p, 1),
        ]
        return [kind(value) for kind, value, neutral in kinds if value != neutral]


@dataclass(frozen=True, kw_only=True)
class Biases:
    """OpenAI's ways to change logits, which transformers lacks. The penalties count only the output."""

    logit_bias: dict[int, float]
    presence_penalty: float
    frequency_penalty: float

    def after(self, ids: list[int], prompt_length: int) -> dict[int, float]:
        changes = defaultdict(float, self.logit_bias)
        if self.presence_penalty or self.frequency_penalty:
            for token_id, count in Counter(ids[prompt_length:]).items():
                changes[token_id] -= self.presence_penalty + count * self.frequency_penalty
        return changes


class Sampler:
    """One row's settings and randomness. Without `warping` it is greedy."""

    def __init__(
        self, row: Row, biases: Biases, repetition_penalty: float, warping: Warping | None, seed: int | None
    ) -> None:
        self.row, self.warping = row, warping
        self._biases, self._repetition_penalty, self._seed = biases, repetition_penalty, seed
        self._prompt_length = len(row.ids)
        self._generator: torch.Generator | None = None

    def penalize_repetition(self, logits: torch.Tensor, index: int) -> None:
        if self._repetition_penalty != 1:
            [ids] = send([np.array([self.row.ids])], logits.device)
            processor = transformers.RepetitionPenaltyLogitsProcessor(float(self._repetition_penalty))
            logits[index] = processor(ids.long(), logits[index, None])[0]

    def add_biases(self, logits: torch.Tensor, index: int) -> None:
        if changes := self._biases.after(self.row.ids, self._prompt_length):
            amounts = np.array(list(changes.values()), np.float32).view(np.int32)  # To go in one transfer.
            ids, bits = send([np.array(list(changes)), amounts], logits.device)
            logits[index].index_add_(0, ids, bits.view(torch.float32).to(logits.dtype))

    def draw(self, probabilities: torch.Tensor) -> torch.Tensor:
        if self._seed is not None and self._generator is None:
            self._generator = torch.Generator(probabilities.device).manual_seed(self._seed)
        return torch.multinomial(probabilities, 1, generator=self._generator)[0]


def sample(samplers: Sequence[Sampler], logits: torch.Tensor) -> list[int]:
    """Masks a row of float32 logits for each sampler in place, draws a token, and hands it to its row."""
    alike: dict[Warping | None, list[int]] = defaultdict(list)
    for index, sampler in enumerate(samplers):
        sampler.penalize_repetition(logits, index)
        sampler.add_biases(logits, index)
        # Forced text takes no draw, so a seeded row is the same whether or not its batch can skip it.
        alike[None if sampler.row.skippable else sampler.warping].append(index)
    draw = Draw([sampler.row for sampler in samplers], logits)
    tokens: dict[int, torch.Tensor] = {}
    for warping, indices in alike.items():
        scores = logits if len(alike) == 1 else torch.stack([logits[index] for index in indices])
        if warping is None:
            tokens.update(zip(indices, scores.argmax(dim=1), strict=True))
            continue
        for warper in warping.warpers():
            scores = warper(None, scores)
        for index, probabilities in zip(indices, scores.softmax(dim=1), strict=True):
            tokens[index] = samplers[index].draw(probabilities)
    token_ids = torch.stack([tokens[index] for index in range(len(samplers))]).tolist()
    draw.accept(token_ids)
    return token_ids
