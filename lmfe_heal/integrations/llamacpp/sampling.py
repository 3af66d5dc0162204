"""The sampler settings that `wrap` takes, under the names of `create_completion`."""

import random
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lmfe_heal.generation.engine import Options
from lmfe_heal.generation.options import check_options, token_biases

_SAMPLERS = ("top_k", "top_p", "min_p", "typical_p", "mirostat_mode")
_TUNING = ("repeat_penalty", "frequency_penalty", "presence_penalty", "mirostat_tau", "mirostat_eta")
_OTHERS = ("temperature", "seed", "logit_bias", "logits_processor", "stopping_criteria")
_USUAL_TEMPERATURE = 0.8


class Sampling:
    """Greedy, unless a sampler setting turns sampling on."""

    def __init__(self, llm: Any, options: Options) -> None:
        options = {name: value for name, value in options.items() if value is not None}
        check_options(options, (*_OTHERS, *_SAMPLERS, *_TUNING), "llama.cpp")
        self._llm = llm
        self._settings = {name: options[name] for name in (*_SAMPLERS, *_TUNING) if name in options}
        is_asked_for = any(name in options for name in _SAMPLERS)
        self._temperature = options.get("temperature", _USUAL_TEMPERATURE if is_asked_for else 0)
        self._seed: int | None = options.get("seed")
        self._bias = token_biases(options.get("logit_bias"), llm.n_vocab())
        self._processors = _callables(options.get("logits_processor", ()))
        self._criteria = _callables(options.get("stopping_criteria", ()))

    @property
    def is_greedy(self) -> bool:
        return bool(self._temperature == 0)

    @property
    def allows_skipping(self) -> bool:
        """These may ban a forced token, or need to see each step."""
        return not (self._bias or self._processors or self._criteria)

    def next_seed(self) -> int:
        """As in the engine: the seed that was given, and after it each from the model's last."""
        seed, self._seed = self._seed, None
        if seed is None:
            seed = random.Random(self._llm._seed).getrandbits(32)
        self._llm.set_seed(seed)
        return seed

    def new_sampler(self) -> Any:
        self.next_seed()
        return self._llm._init_sampler(temp=self._temperature, **self._settings)

    def adjust(self, logits: NDArray[np.float32]) -> None:
        """The user's own changes. They come before the mask, so that none can lift it."""
        if self._bias:
            logits[list(self._bias)] += list(self._bias.values())
        for processor in self._processors:
            logits[:] = processor(self._input_ids(), logits)

    def wants_stop(self, logits: NDArray[np.float32]) -> bool:
        return any(criterion(self._input_ids(), logits) for criterion in self._criteria)

    def _input_ids(self) -> Any:
        return self._llm.input_ids[: self._llm.n_tokens]


def _callables(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) else [given]
