"""What an adapter provides."""

import random
import threading
from abc import abstractmethod
from collections.abc import AsyncGenerator, Generator, Sequence
from contextlib import AbstractContextManager
from typing import Any

from lmfe_heal.chat.model import ChatModel
from lmfe_heal.generation.row import Probe, Row
from lmfe_heal.lazy import cached_property

Options = dict[str, Any]


class Model(ChatModel):
    """What must be known of a model to prepare and heal its prompts."""

    context_length: int
    """The most tokens in one sequence, prompt included."""
    start_token_id: int | None
    """What the model is given for an empty prompt."""
    why_no_confidence: str | None = None
    """Set by an engine whose rows never see the logits."""

    @abstractmethod
    def randomness(self, options: Options) -> random.Random | None:
        """For choices of our own: seeded as the options ask, or None if they ask for greedy decoding."""


class Engine(Model):
    @cached_property
    def turn(self) -> AbstractContextManager[Any]:
        """Held for the whole of a call, so that calls from several threads take turns."""
        return threading.Lock()

    @abstractmethod
    def run(self, rows: Sequence[Row], options: Options) -> Generator[None, None, None]:
        """Samples for the rows until they are finished, and yields whenever they may have grown.

        `options` are the user's settings for this engine. Closing the iterator releases the engine.
        """

    @abstractmethod
    def score(self, probes: Sequence[Probe], options: Options) -> None:
        """Gives each probe the model's own logits. The ids of the first are a prefix of all the others'."""


class AsyncEngine(Model):
    @abstractmethod
    def run(self, rows: Sequence[Row], options: Options) -> AsyncGenerator[None, None]:
        """As `Engine.run`."""

    @abstractmethod
    async def score(self, probes: Sequence[Probe], options: Options) -> None:
        """As `Engine.score`."""


def as_list(value: Any) -> list[Any]:
    """Engines take one stop condition, several or None."""
    return [] if value is None else [value] if isinstance(value, str | int) else list(value)
