"""Tells one generation from the next, and gives the prefix and the mask of each of its rows."""

from __future__ import annotations

import weakref
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lmfe_heal.errors import Error, UsageError
from lmfe_heal.generation.constraints import allows_only_end_tokens, check_spellable, is_allowed
from lmfe_heal.healing import Healed
from lmfe_heal.healing.rollback import spell
from lmfe_heal.integrations.transformers.call import Call, CallSettings
from lmfe_heal.integrations.transformers.prefixes import Prefix, PrefixCache

Tokens = NDArray[np.int64]


class Generation:
    """One call of `generate`, or one run of a loop that the user wrote."""

    def __init__(
        self,
        constraints: Healed | list[Healed],
        max_tokens: int | None,
        prompts: Tokens,
        settings: CallSettings,
    ) -> None:
        self.settings = settings
        by_prompt = _by_prompt(constraints, len(prompts), settings)
        self.rows_each = len(prompts) // len(by_prompt)
        self.vocabulary = vocabulary = by_prompt[0]._vocabulary
        self.start = settings.prompt_length
        """Where the output starts: after the prompt, and after a start token that the model forces."""
        if settings.forced_start_id is not None and vocabulary._piece(settings.forced_start_id) is None:
            self.start += 1
        self.stop_ids = settings.end_ids or vocabulary.eos_token_ids
        """The tokens on which the engine stops."""
        self.end_ids = {*self.stop_ids, *vocabulary.eos_token_ids}
        self.width = max(len(vocabulary), max(self.end_ids, default=0) + 1)
        self.is_guarded = False
        self._other_stop_ids = self.end_ids - set(vocabulary.eos_token_ids)

        if max_tokens is not None and settings.max_length is not None:
            max_tokens = max(0, min(max_tokens, settings.max_length - self.start - settings.forces_end))
        for row, prompt in enumerate(prompts):
            _check_prompt(prompt, by_prompt[row // self.rows_each], row)
        self._caches = []
        for healed, prompt in zip(by_prompt, prompts[:: self.rows_each], strict=True):
            check_spellable(healed)
            if settings.has_encoder:
                healed = _with_opening_space(healed, prompt)
            matcher = healed.matcher(max_tokens=max_tokens)
            self._caches.append(PrefixCache(matcher, end_ids=self.end_ids, pad_id=settings.pad_id))

    def prefix(self, row: int, output: bytes) -> Prefix:
        """`output` is the row's ids from `start` on, as int64."""
        return self._caches[row // self.rows_each].get(output)

    def masks(self, input_ids: Any, width: int) -> tuple[list[Prefix], NDArray[np.int32]]:
        """Each row's prefix, and a bitmask for logits so wide."""
        prefixes = [self.prefix(row, output) for row, output in enumerate(outputs_in(input_ids, self.start))]
        bitmask = np.empty((len(prefixes), (max(width, self.width) + 31) // 32), np.int32)
        for row, prefix in enumerate(prefixes):
            self.fill(prefix, bitmask[row])
        return prefixes, bitmask

    def fill(self, prefix: Prefix, bitmask: NDArray[np.int32]) -> None:
        """Writes the tokens that may follow. After a fault there are none; a new one goes in `prefix`."""
        if not (prefix.has_ended or prefix.fault):
            try:
                prefix.matcher.fill_bitmask(bitmask)
                for token_id in self._other_stop_ids:
                    _set(bitmask, token_id, self._may_stop_on(token_id, prefix, bitmask))
                return
            except Error as error:
                prefix.fail(error)
        bitmask[:] = 0
        for token_id in self.stop_ids:
            _set(bitmask, token_id, not prefix.fault)

    def must_end(self, prefix: Prefix) -> bool:
        """Whether the output is whole, and can't go on."""
        if prefix.has_ended or not prefix.matcher.can_end():
            return prefix.has_ended
        bitmask = np.empty(len(self.vocabulary) // 32 + 1, np.int32)
        prefix.matcher.fill_bitmask(bitmask)
        return allows_only_end_tokens(bitmask, self.vocabulary)

    def _may_stop_on(self, token_id: int, prefix: Prefix, bitmask: NDArray[np.int32]) -> bool:
        """For a token that stops the engine, but that the tokenizer does not call an end token."""
        if not is_allowed(bitmask, token_id):
            return self.vocabulary._piece(token_id) is None and prefix.matcher.can_end()
        ahead = prefix.matcher.copy()
        ahead.advance(token_id)
        return ahead.can_end()


class Generations:
    """Keeps a generation for each running call, and nothing of a call that is over."""

    def __init__(self, constraints: Healed | list[Healed], max_tokens: int | None) -> None:
        self._constraints, self._max_tokens = constraints, max_tokens
        self._by_call: dict[int, Generation] = {}
        self._own_loop: tuple[Generation, Tokens] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Generations, (self._constraints, self._max_tokens)

    def of_call(self, call: Call) -> Generation:
        key = id(call.identity)
        if key not in self._by_call:
            self._by_call[key] = self._begin(on_host(call.prompts), call.settings())
            weakref.finalize(call.identity, self._by_call.pop, key)
        return self._by_call[key]

    def of_own_loop(self, ids: Tokens) -> Generation:
        """Outside `generate`, only the ids can show that a new generation has begun."""
        if self._own_loop and _continues(*self._own_loop, ids):
            generation = self._own_loop[0]
        else:
            generation = self._begin(ids, CallSettings(prompt_length=ids.shape[1]))
        self._own_loop = generation, ids
        return generation

    def forget_own_loop(self) -> None:
        self._own_loop = None

    def _begin(self, prompts: Tokens, settings: CallSettings) -> Generation:
        return Generation(self._constraints, self._max_tokens, prompts, settings)


def on_host(ids: Any) -> Tokens:
    """A copy of our own, as a search may write into its tensor again."""
    return np.array(ids.cpu().numpy(), np.int64)


def outputs_in(ids: Any, start: int) -> list[bytes]:
    """Each row from `start` on, as int64."""
    if not ids.is_cpu:
        ids, start = ids[:, start:].cpu(), 0
    host = np.asarray(ids.numpy(), np.int64)
    return [host[row, start:].tobytes() for row in range(len(host))]


def _continues(generation: Generation, last: Tokens, ids: Tokens) -> bool:
    """The prompts are the same, each row is at most a token past one of the last step, and not all ended."""
    start, length = generation.start, ids.shape[1]
    if len(ids) != len(last) or not start < length <= last.shape[1] + 1:
        return False
    known = {row[: length - 1].tobytes() for row in last}
    if (ids[:, :start] != last[:, :start]).any() or any(row[:-1].tobytes() not in known for row in ids):
        return False
    return not np.isin(ids[:, start:], list(generation.end_ids)).any(axis=1).all()


def _by_prompt(constraints: Healed | list[Healed], rows: int, settings: CallSettings) -> list[Healed]:
    if isinstance(constraints, Healed):
        return [constraints] * (settings.prompt_count or rows)
    count = len(constraints)
    if count != settings.prompt_count and (settings.prompt_count or rows % count):
        raise UsageError(
            f"the processor has {count} schemas, one for each prompt, but the batch has "
            f"{settings.prompt_count or rows} prompts"
        )
    return constraints


def _check_prompt(prompt: Tokens, healed: Healed, row: int) -> None:
    """The pending bytes make sense only after the tokens that were kept. Embeddings come with no ids."""
    kept, encoder = healed.input_ids, healed._vocabulary._encoder
    count = min(len(prompt), len(kept) - len(encoder.start_ids if encoder else ()))
    if count > 0 and prompt[-count:].tolist() != kept[-count:]:
        raise UsageError(
            f"row {row} does not end with the input_ids of its healed prompt: give the model those, "
            "padded on the left"
        )


def _with_opening_space(healed: Healed, prompt: Tokens) -> Healed:
    """T5 and its like start every text with a space that decoding drops, and know few words without one."""
    vocabulary = healed._vocabulary
    if healed.pending or vocabulary._encoder is None or any(map(vocabulary._piece, prompt.tolist())):
        return healed
    adds_space = spell(vocabulary._encoder.encode("a"), vocabulary) == b" a"
    return replace(healed, pending=b" ") if adds_space else healed


def _set(bitmask: NDArray[np.int32], token_id: int, is_allowed: bool) -> None:
    words, bit = bitmask.view(np.uint32), np.uint32(1 << token_id % 32)
    words[token_id // 32] = words[token_id // 32] | bit if is_allowed else words[token_id // 32] & ~bit
