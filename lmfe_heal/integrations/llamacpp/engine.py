"""`wrap` for a llama-cpp-python model."""

import random
import threading
from collections.abc import Generator, Sequence
from contextlib import closing
from typing import Any, Literal, overload
from weakref import WeakKeyDictionary

import llama_cpp
import numpy as np
from numpy.typing import NDArray

from lmfe_heal.chat.messages import Message, Tools
from lmfe_heal.chat.template import renderer_of
from lmfe_heal.errors import UsageError
from lmfe_heal.generation.engine import Engine, Options
from lmfe_heal.generation.row import Probe, Row, mask_rows
from lmfe_heal.generation.threaded import threaded
from lmfe_heal.generation.wrapper import AsyncWrapper, Wrapper
from lmfe_heal.integrations.llamacpp.sampling import Sampling
from lmfe_heal.vocabulary import Vocabulary

# A model has one context, which two threads at once would crash, even through different wrappers.
_context_locks: WeakKeyDictionary[Any, threading.Lock] = WeakKeyDictionary()


@overload
def wrap(llm: Any, *, chat_template: str | None = None, asynchronous: Literal[False] = False) -> Wrapper: ...
@overload
def wrap(llm: Any, *, chat_template: str | None = None, asynchronous: Literal[True]) -> AsyncWrapper: ...
@overload
def wrap(llm: Any, *, chat_template: str | None = None, asynchronous: bool) -> Wrapper | AsyncWrapper: ...
def wrap(llm: Any, *, chat_template: str | None = None, asynchronous: bool = False) -> Wrapper | AsyncWrapper:
    """Gives a `Llama` `generate`, `generate_batch` and `stream`, healed and constrained.

    `chat_template` is Jinja source, in place of the template in the model's file. With `asynchronous` the
    calls are awaited, and take turns on a thread.
    """
    engine = _LlamaCppEngine(llm, chat_template)
    return threaded(engine) if asynchronous else Wrapper(engine)


class _LlamaCppEngine(Engine):
    def __init__(self, llm: Any, chat_template: str | None) -> None:
        if not isinstance(llm, llama_cpp.Llama):
            raise UsageError(f"wrap needs a llama_cpp.Llama, not {type(llm).__name__}")
        if llm.model_params.vocab_only or llm.context_params.embeddings:
            raise UsageError("a model loaded with vocab_only or embedding can't generate")
        self._llm, self._given_template = llm, chat_template
        self._context_lock = _context_locks.setdefault(llm, threading.Lock())
        self.vocabulary = Vocabulary.from_tokenizer(llm)
        self.context_length = min(llm.n_ctx(), len(llm.input_ids))  # The first may be rounded up.
        self.start_token_id = llm.token_bos() if llm.token_bos() >= 0 else self.vocabulary.eos_token_ids[0]
        names = {token: name for name, token in self.vocabulary.special_tokens.items()}
        self._role_names = {
            "bos_token": names.get(llm.token_bos(), ""),
            "eos_token": names.get(llm.token_eos(), ""),
        }

    @property
    def chat_template(self) -> str:
        source: str | None = self._given_template or self._llm.metadata.get("tokenizer.chat_template")
        if not source:
            raise UsageError("the model has no chat template; give wrap one, or give the prompt as text")
        return source

    @property
    def tool_template(self) -> str:
        own = None if self._given_template else self._llm.metadata.get("tokenizer.chat_template.tool_use")
        return own or self.chat_template

    def render_chat(
        self,
        messages: Sequence[Message],
        *,
        add_generation_prompt: bool,
        tools: Tools = None,
        **template_kwargs: Any,
    ) -> str:
        render = renderer_of(self.tool_template if tools else self.chat_template, **self._role_names)
        return render(messages, add_generation_prompt=add_generation_prompt, tools=tools, **template_kwargs)

    def run(self, rows: Sequence[Row], options: Options) -> Generator[None, None, None]:
        sampling = self._sampling(options)
        for row in rows:
            if sampling.allows_skipping:
                row.allow_forcing()
            if not 0 <= min(row.ids) <= max(row.ids) < len(self.vocabulary):
                row.fail(UsageError(f"the prompt has an id outside the {len(self.vocabulary)} tokens"))
            with self._context_lock, closing(sampling.new_sampler()) as sampler:
                self._generate(row, sampling, sampler)
            yield

    def score(self, probes: Sequence[Probe], options: Options) -> None:
        with self._context_lock:
            for probe in probes:
                self._rewind(probe.ids)
                probe.keep(self._logits_after(probe.ids))

    def randomness(self, options: Options) -> random.Random | None:
        sampling = self._sampling(options)
        return None if sampling.is_greedy else random.Random(sampling.next_seed())

    def _sampling(self, options: Options) -> Sampling:
        if self._llm.ctx is None:
            raise UsageError("the model is closed")
        return Sampling(self._llm, options)

    def _generate(self, row: Row, sampling: Sampling, sampler: Any) -> None:
        self._rewind(row.ids)
        while True:
            while row.skippable:
                for token_id in row.skip(row.skippable):
                    sampler.accept(token_id)  # The penalties count these too.
            if row.is_finished:
                return
            logits = self._logits_after(row.ids)
            if sampling.wants_stop(logits):
                row.end("a stopping criterion")
                return
            # The sampler reads the context's own logits, which a later call with this prompt may use again.
            unmasked = logits.copy()
            try:
                sampling.adjust(logits)
                mask_rows([row], logits[None])
                row.accept(sampler.sample(self._llm._ctx))
            finally:
                logits[:] = unmasked

    def _rewind(self, ids: list[int]) -> None:
        """Keeps what the context has in common with `ids`, but for the last, whose logits are needed."""
        llm, memory = self._llm, llama_cpp.llama_get_memory(self._llm.ctx)
        kept = llm.longest_token_prefix(llm.input_ids[: llm.n_tokens].tolist(), ids[:-1])
        # A recurrent state or a sliding window has forgotten the first positions, and can't go back.
        has_forgotten = kept < llm.n_tokens and llama_cpp.llama_memory_seq_pos_min(memory, 0) > 0
        if has_forgotten or not llama_cpp.llama_memory_seq_rm(memory, 0, kept, -1):
            llama_cpp.llama_memory_clear(memory, True)
            kept = 0
        llm.n_tokens = kept
        llm._requires_eval = True  # Its logits are those of a longer text.

    def _logits_after(self, ids: list[int]) -> NDArray[np.float32]:
        llm = self._llm
        llm.eval(ids[llm.n_tokens :])
        return np.ctypeslib.as_array(llama_cpp.llama_get_logits_ith(llm.ctx, -1), (len(self.vocabulary),))
