"""`wrap` for a transformers model."""

import copy
import inspect
import random
import sys
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, overload

import numpy as np
import torch
from transformers import LogitsProcessorList, StoppingCriteriaList

from lmfe_heal.chat.model import TokenizerChat
from lmfe_heal.errors import GenerationError, UsageError
from lmfe_heal.generation.draw import Draw
from lmfe_heal.generation.engine import Engine, Options, as_list
from lmfe_heal.generation.row import Probe, Row
from lmfe_heal.generation.threaded import threaded
from lmfe_heal.generation.wrapper import AsyncWrapper, Wrapper
from lmfe_heal.integrations.transformers.batching import RunningBatch
from lmfe_heal.integrations.transformers.call import with_signature
from lmfe_heal.integrations.transformers.images import split_processor
from lmfe_heal.integrations.transformers.sampling import Sampler
from lmfe_heal.integrations.transformers.settings import Settings
from lmfe_heal.masking.devices import send
from lmfe_heal.vocabulary import Vocabulary


@overload
def wrap(
    model: Any, tokenizer: Any, *, batch_size: int = 16, asynchronous: Literal[False] = False
) -> Wrapper: ...
@overload
def wrap(
    model: Any, tokenizer: Any, *, batch_size: int = 16, asynchronous: Literal[True]
) -> AsyncWrapper: ...
@overload
def wrap(
    model: Any, tokenizer: Any, *, batch_size: int = 16, asynchronous: bool
) -> Wrapper | AsyncWrapper: ...
def wrap(
    model: Any, tokenizer: Any, *, batch_size: int = 16, asynchronous: bool = False
) -> Wrapper | AsyncWrapper:
    """Gives a causal language model `generate`, `generate_batch` and `stream`, healed and constrained.

    With `asynchronous` they are awaited, and concurrent calls share one running batch. With a vision
    model's processor in place of `tokenizer`, messages may hold images.
    """
    engine = _TransformersEngine(model, tokenizer, batch_size)
    if asynchronous:
        return threaded(engine, RunningBatch(model, batch_size, engine._cache_name))
    return Wrapper(engine)


class _TransformersEngine(TokenizerChat, Engine):
    def __init__(self, model: Any, tokenizer: Any, batch_size: int) -> None:
        if not hasattr(model, "generate") or model.config.is_encoder_decoder:
            raise UsageError(
                f"wrap needs a causal language model, not {type(model).__name__}; "
                "give an encoder-decoder model's generate() a TokenEnforcerLogitsProcessor"
            )
        if batch_size < 1:
            raise UsageError(f"batch_size must be positive, not {batch_size}")
        tokenizer, self._tokenizer, self.read_images = split_processor(tokenizer)
        self._model, self._batch_size = model, batch_size
        self.vocabulary = Vocabulary.from_tokenizer(tokenizer)
        end_ids = {*self.vocabulary.eos_token_ids, *as_list(model.generation_config.eos_token_id)}
        if end_ids != set(self.vocabulary.eos_token_ids):
            self.vocabulary = Vocabulary.from_tokenizer(tokenizer, eos_token_ids=sorted(end_ids))
        self.context_length = getattr(model.config.get_text_config(), "max_position_embeddings", sys.maxsize)
        takes_cache = "cache" in inspect.signature(model.forward).parameters
        self._cache_name = "cache" if takes_cache else "past_key_values"  # Its older name.
        start_id = tokenizer.bos_token_id
        self.start_token_id = tokenizer.eos_token_id if start_id is None else start_id

    def run(self, rows: Sequence[Row], options: Options) -> Generator[None, None, None]:
        settings = Settings(self._model, options)
        # Similar lengths need little padding.
        waiting = sorted(settings.start(rows), key=lambda sampler: len(sampler.row.ids))
        texts = [sampler for sampler in waiting if sampler.row.images is None]
        groups = [texts[start : start + self._batch_size] for start in range(0, len(texts), self._batch_size)]
        groups += [[sampler] for sampler in waiting if sampler.row.images is not None]
        with _seeded(settings.seed):
            for group in groups:
                # When the longest row fills the context, the others go on without it.
                while group := [sampler for sampler in group if not sampler.row.is_finished]:
                    self._generate(group, settings.for_generate)
                    yield

    @torch.inference_mode()
    def score(self, probes: Sequence[Probe], options: Options) -> None:
        if not probes:
            return
        model, (root, *others) = self._model, probes
        use_cache = options.get("use_cache", model.generation_config.use_cache) is not False
        can_drop_logits = "logits_to_keep" in inspect.signature(model.forward).parameters

        def forward(ids: list[int], kept: int, **known: Any) -> Any:
            settings = {"use_cache": use_cache} | ({"logits_to_keep": kept} if can_drop_logits else {})
            images = root.images.inputs(len(ids), model) if root.images else {}
            return model(input_ids=torch.tensor([ids], device=model.device), **known, **settings, **images)

        output = forward(root.ids, 1)
        root.keep(output.logits[0, -1])
        cache, start = None if root.images else output.get(self._cache_name), len(root.ids)
        # With a cache, the pass for one probe serves all that it extends.
        for probe in sorted(others, key=lambda probe: -len(probe.ids)):
            if probe.is_finished:
                continue
            if cache is None or len(probe.ids) == start:
                probe.keep(forward(probe.ids, 1).logits[0, -1])
                continue
            path = probe.ids[start:]
            logits = forward(path, len(path), **{self._cache_name: copy.deepcopy(cache)}).logits[0]
            for other in others:
                if not other.is_finished and (own := other.ids[start:]) and own == path[: len(own)]:
                    other.keep(logits[len(own) - 1])

    def randomness(self, options: Options) -> random.Random | None:
        if Settings(self._model, options).is_greedy:
            return None
        with _seeded(options.get("seed")):
            return random.Random(int(torch.randint(2**62, ())))

    def _generate(self, samplers: list[Sampler], options: Options) -> None:
        """Breaks off wherever all rows have forced tokens, and goes on from the cache with those added."""
        rows = [sampler.row for sampler in samplers]
        width = max(len(row.ids) for row in rows)
        full_length = width + min(max(row.steps_left for row in rows), self.context_length - width)
        end_ids, device = list(self.vocabulary.eos_token_ids), self._model.device
        # Padding that repeats a token of the prompt does not change a repetition penalty.
        ids = torch.tensor([row.ids[:1] * (width - len(row.ids)) + row.ids for row in rows], device=device)
        padding = torch.tensor([[width - len(row.ids)] for row in rows], device=device)
        processors = as_list(options.get("logits_processor"))
        criteria = as_list(options.get("stopping_criteria"))
        images = rows[0].images.inputs(width, self._model) if rows[0].images else {}
        cache: Options = {}
        while True:
            hooks = _Hooks(samplers)
            own = {
                "attention_mask": (torch.arange(ids.shape[1], device=device) >= padding).long(),
                "max_new_tokens": full_length - ids.shape[1],
                "eos_token_id": end_ids,
                "pad_token_id": end_ids[0],
                "stop_strings": None,
                "return_dict_in_generate": True,
                # The mask comes last, so that no processor of the user's can lift it.
                "logits_processor": LogitsProcessorList([*processors, hooks]),
                "stopping_criteria": StoppingCriteriaList([hooks.accept, *criteria]),
            }
            output = self._model.generate(ids, **(options | own | images | cache))
            if not hooks.has_run:
                raise _dropped_error()
            ids, count = output.sequences, hooks.skippable
            if not count:
                break
            skipped = [end_ids[:1] * count if row.is_finished else row.skip(count) for row in rows]
            ids = torch.cat([ids, torch.tensor(skipped, device=ids.device)], dim=1)
            if ids.shape[1] >= full_length or all(row.is_finished for row in rows):
                return
            if output.get(self._cache_name) is not None:
                cache = {self._cache_name: output[self._cache_name]}
        if ids.shape[1] < full_length:
            for row in rows:
                row.end("a stopping criterion")


class _Hooks:
    """Follows one call of `generate`. On a GPU that may run a step past its stop, which is ignored."""

    def __init__(self, samplers: list[Sampler]) -> None:
        self._samplers, self._rows = samplers, [sampler.row for sampler in samplers]
        self._draw: Draw | None = None
        self.has_run = False
        self.skippable = 0

    @with_signature
    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        if not self.skippable:
            for index, sampler in enumerate(self._samplers):
                sampler.add_biases(scores, index)
            self._draw = Draw(self._rows, scores)
        return scores

    def accept(self, input_ids: torch.Tensor, scores: Any) -> torch.Tensor:
        if not self.skippable:
            draw, self._draw, self.has_run = self._draw, None, True
            if draw is None:
                raise _dropped_error()
            draw.accept(input_ids[:, -1].tolist())
            self.skippable = min((row.skippable for row in self._rows if not row.is_finished), default=0)
        stops = np.array([row.is_finished or self.skippable > 0 for row in self._rows])
        if input_ids.is_cpu:
            return torch.from_numpy(stops)
        return torch.as_tensor(send([stops], input_ids.device)[0], dtype=torch.bool)


def _dropped_error() -> GenerationError:
    return GenerationError(
        "the model's generate() sampled without the logits processor or the stopping criterion that it was "
        "given, so the constraint can't be enforced",
        setting="logits_processor",
    )


@contextmanager
def _seeded(seed: int | None) -> Iterator[None]:
    with torch.random.fork_rng(devices=range(torch.cuda.device_count()), enabled=seed is not None):
        if seed is not None:
            torch.manual_seed(seed)
        yield
