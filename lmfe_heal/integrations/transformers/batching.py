"""A batch that rows join and leave as it runs, which `model.generate` can't do."""

import inspect
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from transformers import DynamicCache
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from lmfe_heal.generation.engine import Options
from lmfe_heal.generation.row import Row
from lmfe_heal.generation.threaded import SharedBatch
from lmfe_heal.integrations.transformers.sampling import Sampler, sample
from lmfe_heal.integrations.transformers.settings import Settings
from lmfe_heal.masking.devices import send


@dataclass
class _Group:
    """Rows that go through the model in one pass. They are padded on the left, in the cache too."""

    samplers: list[Sampler]
    cache: Any = None
    """It holds all but the last token of each row."""


class RunningBatch(SharedBatch):
    def __init__(self, model: Any, batch_size: int, cache_name: str) -> None:
        self._model, self._batch_size, self._cache_name = model, batch_size, cache_name
        parameters = inspect.signature(model.forward).parameters
        self._last_only = {"logits_to_keep": 1} if "logits_to_keep" in parameters else {}
        layers = {type(layer) for layer in DynamicCache(config=model.config).layers}
        is_plain = layers <= {DynamicLayer, DynamicSlidingWindowLayer}
        self._is_possible = is_plain and {"position_ids", cache_name} <= parameters.keys()
        self._waiting: deque[Sampler] = deque()
        self._running = _Group([])
        self._has_paused = False

    def add(self, rows: Sequence[Row], options: Options) -> bool:
        settings = Settings(self._model, options)
        if not self._is_possible or settings.needs_generate or any(row.images for row in rows):
            return False
        self._waiting += settings.start(rows)
        return True

    @torch.inference_mode()
    def step(self) -> None:
        running, joining = self._running, _Group([])
        while self._waiting and len(running.samplers) + len(joining.samplers) < self._batch_size:
            if not (sampler := self._waiting.popleft()).row.is_finished:
                joining.samplers.append(sampler)
        # A few rows wait for many that join, which saves a pass that is nearly empty. Only for one step.
        self._has_paused = 0 < len(running.samplers) < len(joining.samplers) and not self._has_paused
        groups = [*([running] if self._has_paused else self._advanced(running)), *self._advanced(joining)]
        try:
            self._running = _merged(groups)
        except Exception:  # With no memory for a copy of the caches, the rows are read again.
            self._running = _merged([_Group(group.samplers) for group in groups])

    def _advanced(self, group: _Group) -> list[_Group]:
        """After a fault each row is tried alone, so that only those fail that cause it."""
        try:
            if group.samplers:
                self._advance(group)
            return [group]
        except Exception as fault:
            group.cache = None
            if len(group.samplers) == 1:
                group.samplers[0].row.fail(fault)
                return []
        unfinished = [sampler for sampler in group.samplers if not sampler.row.is_finished]
        return [alone for sampler in unfinished for alone in self._advanced(_Group([sampler]))]

    def _advance(self, group: _Group) -> None:
        rows = [sampler.row for sampler in group.samplers]
        skipped = min(row.skippable for row in rows)
        texts = [[*row.ids, *row.skip(skipped)] for row in rows]
        if all(row.is_finished for row in rows):
            return
        model, device = self._model, self._model.device
        if group.cache is None:
            width = unread = max(map(len, texts))
            # Without the config it keeps what has left a sliding window too, so all layers are alike.
            group.cache = None if model.generation_config.use_cache is False else DynamicCache()
        else:
            unread = 1 + skipped
            width = group.cache.get_seq_length() + unread
        ids = [(text[:1] * (unread - len(text)) + text)[-unread:] for text in texts]
        inputs, padding = send([np.array(ids), np.array([[width - len(text)] for text in texts])], device)
        positions = torch.arange(width, device=device) - padding
        output = model(
            input_ids=inputs.long(),
            attention_mask=(positions >= 0).long(),
            position_ids=positions[:, -unread:].clamp(min=0),
            use_cache=group.cache is not None,
            **{self._cache_name: group.cache},
            **self._last_only,
        )
        sample(group.samplers, output.logits[:, -1].to(torch.float32, copy=True))


def _merged(groups: list[_Group]) -> _Group:
    """One group of the unfinished rows, with no more padding than they need."""
    kept = [
        (group, indices)
        for group in groups
        if (indices := [i for i, sampler in enumerate(group.samplers) if not sampler.row.is_finished])
    ]
    samplers = [group.samplers[index] for group, indices in kept for index in indices]
    if not kept or any(group.cache is None for group, _ in kept):
        return _Group(samplers)
    first = kept[0][0]
    if samplers == first.samplers:
        return first
    width = max(len(sampler.row.ids) for sampler in samplers) - 1
    for number, layer in enumerate(first.cache.layers):
        parts = [(group.cache.layers[number], indices) for group, indices in kept]
        layer.keys = torch.cat([_fitted(part.keys[indices], width) for part, indices in parts])
        layer.values = torch.cat([_fitted(part.values[indices], width) for part, indices in parts])
    return _Group(samplers, first.cache)


def _fitted(states: torch.Tensor, width: int) -> torch.Tensor:
    """Pads or cuts (rows, heads, positions, features) on the left."""
    return torch.nn.functional.pad(states, (0, 0, width - states.shape[2], 0))
