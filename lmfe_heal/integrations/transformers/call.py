"""What a logits processor must know of the `generate` call that it serves, and is not told.

Token ids alone can't tell the next step of one call from the first step of a call whose prompt is the last
one's output, nor a dead beam from a fault. So this reads the variables of `generate`, on the stack.
"""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from types import FrameType
from typing import Any, TypeVar

from transformers import GenerationMixin, __version__

from lmfe_heal.errors import GenerationError
from lmfe_heal.generation.engine import as_list

_VARIABLES = {"self", "input_ids", "generation_config", "generation_mode_kwargs", "prepared_logits_processor"}
_LOOP_VARIABLES = {
    "_assisted_decoding": {"candidate_generator", "input_ids"},
    "_beam_search": {"is_sent_finished"},
}
Method = TypeVar("Method", bound=Callable[..., Any])


def with_signature(method: Method) -> Method:
    """transformers asks for a processor's signature at each step, which takes as long as the mask does."""
    vars(method)["__signature__"] = inspect.signature(method)
    return method


@dataclass(frozen=True, kw_only=True)
class CallSettings:
    """What holds for the whole of a call. The defaults are those of a loop that the user wrote."""

    prompt_length: int
    prompt_count: int | None = None
    beams: int = 1
    max_length: int | None = None
    end_ids: tuple[int, ...] = ()
    pad_id: int | None = None
    forced_start_id: int | None = None
    forces_end: bool = False
    has_encoder: bool = False


@dataclass(slots=True)
class Call:
    """Never keep one: it holds the frames, and so the model's cache."""

    _variables: dict[str, Any]
    _loop: FrameType
    _is_assistant: bool

    @classmethod
    def find(cls) -> Call | None:
        """The nearest call on the stack. An assistant's own call counts as a part of the one that made it."""
        loop, is_assistant, is_searching, unread = inspect.currentframe(), False, False, None
        while loop and (frame := loop.f_back):
            if frame.f_code.co_name != "generate":
                is_searching = is_searching or frame.f_globals.get("__name__") == GenerationMixin.__module__
            elif isinstance((variables := frame.f_locals).get("self"), GenerationMixin):
                if not variables.keys() >= _VARIABLES:
                    unread = unread or type(variables["self"]).__name__
                    if _should_be_readable(frame):
                        raise _unreadable_error()
                elif variables["generation_config"].is_assistant:
                    is_assistant = True
                else:
                    wanted = _LOOP_VARIABLES.get(loop.f_code.co_name)
                    if wanted and not loop.f_locals.keys() >= wanted:
                        raise _unreadable_error()
                    return cls(variables, loop, is_assistant)
            loop = frame
        if unread or is_searching:
            warnings.warn(
                f"{unread or 'The model'} decodes in a loop of its own, so the constraint goes by the "
                "token ids alone: beams and drafts may fail, and a prompt that is an earlier, unfinished "
                "output needs a new processor",
                stacklevel=1,
            )
        return None

    @property
    def identity(self) -> Any:
        """The list of processors, which lives exactly as long as the call."""
        return self._variables["prepared_logits_processor"]

    @property
    def prompts(self) -> Any:
        """A row for each beam or returned sequence. With an encoder, they are the decoder's."""
        return self._variables["input_ids"]

    @property
    def has_foreign_tokens(self) -> bool:
        """Whether the present step is that of an assistant with another tokenizer."""
        options = self._variables["generation_mode_kwargs"]
        return self._is_assistant and options.get("assistant_tokenizer") is not None

    def settings(self) -> CallSettings:
        config, (rows, length) = self._variables["generation_config"], self.prompts.shape
        ends, pad = config._eos_token_tensor, config._pad_token_tensor
        return CallSettings(
            prompt_length=length,
            prompt_count=rows // max(config.num_beams, config.num_return_sequences),
            beams=config.num_beams,
            max_length=config.max_length,
            end_ids=tuple(as_list(None if ends is None else ends.tolist())),
            pad_id=None if pad is None else int(pad),
            forced_start_id=config.forced_bos_token_id if length == 1 else None,
            forces_end=config.forced_eos_token_id is not None,
            has_encoder=self._variables["self"].config.is_encoder_decoder,
        )

    def is_draft(self, length: int) -> bool:
        """Whether a sequence this long has tokens that assisted generation may yet take back."""
        variables = self._loop.f_locals
        return "candidate_generator" in variables and length > variables["input_ids"].shape[1]

    def has_finished_beams(self, prompt: int) -> bool:
        """Whether beam search already has all the sequences that it will return for a prompt."""
        finished = self._loop.f_locals.get("is_sent_finished")
        wanted = self._variables["generation_config"].num_return_sequences
        return finished is not None and bool(finished[prompt].sum() >= wanted)


def _should_be_readable(frame: FrameType) -> bool:
    """Whether this is transformers' own `generate`. One that hands over to a repository prepares nothing."""
    is_own = frame.f_globals.get("__name__") == GenerationMixin.__module__
    return is_own and not isinstance(frame.f_locals.get("custom_generate"), str)


def _unreadable_error() -> GenerationError:
    return GenerationError(
        f"the logits processor can't read the call of generate() in transformers {__version__}, "
        "so it can't tell where the output starts; use wrap(), or an earlier release",
        setting="logits_processor",
    )
