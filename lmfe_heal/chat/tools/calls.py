"""What a `ToolCallParser` gives back."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class ToolCall:
    """One call that the model asks for. Making it is up to you."""

    name: str
    arguments: dict[str, Any]
    """Plain data for a definition; values of the annotated types for a function."""
    id: str | None = None
    """Only where the model wrote one."""


@dataclass(frozen=True, kw_only=True)
class ToolReply:
    """The model's turn: some text, some calls, or both."""

    content: str
    """The text before the calls, without the whitespace around it."""
    calls: list[ToolCall]
