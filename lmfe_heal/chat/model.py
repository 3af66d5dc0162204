"""What must be known of a model to render its chats."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from lmfe_heal.chat.messages import Message, Tools
from lmfe_heal.errors import UsageError
from lmfe_heal.vocabulary import Vocabulary


class Render(Protocol):
    """A chat template as a function, such as `ChatModel.render_chat`. It may raise anything."""

    def __call__(
        self,
        messages: Sequence[Message],
        *,
        add_generation_prompt: bool,
        tools: Tools = None,
        **template_kwargs: Any,
    ) -> str: ...


class ImageReader(Protocol):
    def __call__(
        self, text: str, images: Sequence[Any], respell: Callable[[list[int]], list[tuple[int, int]]]
    ) -> tuple[list[int], Any]:
        """The ids of a rendered chat with room for its images, and what the engine needs of those, or None.

        `respell` turns the ids of `text` into the prompt's, each after the index of the one that it is from.
        """


class ChatModel(ABC):
    vocabulary: Vocabulary
    read_images: ImageReader | None = None

    @property
    @abstractmethod
    def chat_template(self) -> str:
        """The template's source. Raises `UsageError` if the model has none."""

    @property
    def tool_template(self) -> str:
        """The source that renders a chat with tools. A few models keep a second template for that."""
        return self.chat_template

    @abstractmethod
    def render_chat(
        self,
        messages: Sequence[Message],
        *,
        add_generation_prompt: bool,
        tools: Tools = None,
        **template_kwargs: Any,
    ) -> str:
        """The text that the model's chat template gives."""


class TokenizerChat(ChatModel):
    """A model whose transformers tokenizer renders its chats."""

    _tokenizer: Any

    @property
    def chat_template(self) -> str:
        if not getattr(self._tokenizer, "chat_template", None):
            raise UsageError("the tokenizer has no chat template; give the prompt as text")
        return str(self._tokenizer.get_chat_template())

    @property
    def tool_template(self) -> str:
        templates = getattr(self._tokenizer, "chat_template", None)
        return str((isinstance(templates, dict) and templates.get("tool_use")) or self.chat_template)

    def render_chat(
        self,
        messages: Sequence[Message],
        *,
        add_generation_prompt: bool,
        tools: Tools = None,
        **template_kwargs: Any,
    ) -> str:
        options = {"add_generation_prompt": add_generation_prompt, "tools": tools, **template_kwargs}
        return str(self._tokenizer.apply_chat_template(messages, tokenize=False, **options))
