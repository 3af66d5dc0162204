"""What an adapter provides."""

from __future__ import annotations

import random
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Generator, Mapping, Sequence
from typing import Any

from lmfe_heal.errors import UsageError
from lmfe_heal.generation.row import Probe, Row
from lmfe_heal.vocabulary import Vocabulary

Message = Mapping[str, Any]
Options = dict[str, Any]
Tools = list[dict[str, Any]] | None


class Model(ABC):
    """What must be known of a model to prepare its prompts."""

    vocabulary: Vocabulary
    context_length: int
    """The most tokens in one sequence, prompt included."""
    start_token_id: int | None
    """What the model is given for an empty prompt."""

    @property
    @abstractmethod
    def chat_template(self) -> str:
        """The template's source. Raises `UsageError` if the model has none."""

    @abstractmethod
    def render_chat(
        self, messages: Sequence[Message], *, add_generation_prompt: bool, tools: Tools = None
    ) -> str:
        """The text that the model's chat template gives."""


class TokenizerChat(Model):
    """A model whose transformers tokenizer renders its chats."""

    _tokenizer: Any

    @property
    def chat_template(self) -> str:
        if not getattr(self._tokenizer, "chat_template", None):
            raise UsageError("the tokenizer has no chat template; give the prompt as text")
        return str(self._tokenizer.get_chat_template())

    def render_chat(
        self, messages: Sequence[Message], *, add_generation_prompt: bool, tools: Tools = None
    ) -> str:
        apply = self._tokenizer.apply_chat_template
        return str(apply(messages, tokenize=False, add_generation_prompt=add_generation_prompt, tools=tools))


class Engine(Model):
    @abstractmethod
    def run(self, rows: Sequence[Row], options: Options) -> Generator[None, None, None]:
        """Samples for the rows until they are finished, and yields whenever they may have grown.

        `options` are the user's settings for this engine. Closing the iterator releases the engine.
        """

    @abstractmethod
    def score(self, probes: Sequence[Probe], options: Options) -> None:
        """Gives each probe the model's own logits. The ids of the first are a prefix of all the others'."""

    @abstractmethod
    def randomness(self, options: Options) -> random.Random | None:
        """For choices of our own: seeded as the options ask, or None if they ask for greedy decoding."""


class AsyncEngine(Model):
    @abstractmethod
    def run(self, rows: Sequence[Row], options: Options) -> AsyncGenerator[None, None]:
        """As `Engine.run`."""

    @abstractmethod
    async def score(self, probes: Sequence[Probe], options: Options) -> None:
        """As `Engine.score`."""

    @abstractmethod
    def randomness(self, options: Options) -> random.Random | None:
        """As `Engine.randomness`."""


def refuse_options(options: Options, reasons: Mapping[str, str]) -> None:
    """Raises for an option that is turned on and would break the constraint."""
    for name, reason in reasons.items():
        if options.pop(name, None):
            raise UsageError(f"{name} can't be used here: {reason}")


def as_list(value: Any) -> list[Any]:
    """Engines take one stop condition, several or None."""
    return [] if value is None else [value] if isinstance(value, str | int) else list(value)
