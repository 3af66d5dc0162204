"""Runs many short generations on one core: shared tokens are computed once, and the rest in batches."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from typing import Any, TypeVar

import numpy as np
import torch
from transformers import DynamicCache

T = TypeVar("T")
Tokens = tuple[int, ...]
Job = Generator[list[Tokens], list[np.ndarray], T]
"""Yields token sequences, and is sent the next-token logits after each."""


def run_together(model: Any, jobs: Sequence[Job[T]]) -> list[T]:
    forest, results = Forest(model), {}
    answers: dict[int, Any] = dict.fromkeys(range(len(jobs)))
    while answers:
        questions = {}
        for index, answer in answers.items():
            try:
                questions[index] = jobs[index].send(answer)
            except StopIteration as stop:
                results[index] = stop.value
        forest.compute([tokens for asked in questions.values() for tokens in asked])
        answers = {index: [forest.logits[tokens] for tokens in asked] for index, asked in questions.items()}
    return [results[index] for index in range(len(jobs))]


class Forest:
    """Every distinct prefix has one slot in one long cache, and attends to its own ancestors."""

    def __init__(self, model: Any) -> None:
        self.logits: dict[Tokens, np.ndarray] = {}
        self._model = model
        self._cache = DynamicCache()
        self._ancestors: dict[Tokens, list[int]] = {(): []}
        self._hidden: dict[Tokens, torch.Tensor] = {}

    @torch.inference_mode()
    def compute(self, sequences: list[Tokens]) -> None:
        new = []
        for tokens in sequences:
            for prefix in (tokens[:size] for size in range(1, len(tokens) + 1)):
                if prefix not in self._ancestors:
                    self._ancestors[prefix] = [*self._ancestors[prefix[:-1]], len(self._ancestors) - 1]
                    new.append(prefix)
        if new:
            self._hidden.update(zip(new, self._forward(new), strict=True))
        if wanted := [tokens for tokens in dict.fromkeys(sequences) if tokens not in self.logits]:
            rows = self._model.lm_head(torch.stack([self._hidden[tokens] for tokens in wanted]))
            self.logits.update(zip(wanted, rows.numpy(), strict=True))

    def _forward(self, prefixes: list[Tokens]) -> torch.Tensor:
        mask = np.full((len(prefixes), len(self._ancestors) - 1), -np.inf, np.float32)
        for row, prefix in zip(mask, prefixes, strict=True):
            row[self._ancestors[prefix]] = 0
        return self._model.base_model(
            input_ids=torch.tensor([[prefix[-1] for prefix in prefixes]]),
            position_ids=torch.tensor([[len(prefix) - 1 for prefix in prefixes]]),
            attention_mask=torch.from_numpy(mask)[None, None],
            cache=self._cache,
            use_cache=True,
        ).last_hidden_state[0]
