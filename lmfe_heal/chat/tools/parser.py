"""`ToolCallParser`."""

import copy
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from math import inf
from typing import Any, Literal

from lmfe_heal.chat.tools.calls import ToolReply
from lmfe_heal.chat.tools.definitions import Tool, read_tool
from lmfe_heal.chat.tools.formats import FORMATS, Format
from lmfe_heal.errors import UsageError
from lmfe_heal.parsers.combinators import leaves
from lmfe_heal.parsers.combinators.free_text import Text, without
from lmfe_heal.parsers.combinators.nodes import Either, Group, Node, keeping, optional
from lmfe_heal.parsers.limits import checked_limits
from lmfe_heal.parsers.metering import within
from lmfe_heal.parsers.public.combinators import Combination, Combinator
from lmfe_heal.parsers.regex.schema_pattern import language_of

_NOT_AN_OBJECT = r"(?s)[ \t\r\n]*(?:[^ \t\r\n{].*)?"


class ToolCallParser(Combinator):
    """A reply that calls tools, each with arguments that its own schema allows. Its value is a `ToolReply`.

    `tools` are OpenAI-style definitions or typed functions, which are never run. `tool_choice` is "auto" for
    text or calls or both, "required", "none", or a tool's name. `parallel` says whether a reply may hold
    several calls: by default it may, but not for a named tool or in Llama 3's format. Other options are
    those of `JsonSchemaParser`, and shape the arguments.
    """

    def __init__(
        self,
        tools: Iterable[Mapping[str, Any] | Callable[..., Any]],
        *,
        format: Literal["hermes", "qwen", "llama3", "mistral"],
        tool_choice: str | Mapping[str, Any] = "auto",
        parallel: bool | None = None,
        **options: Any,
    ) -> None:
        if not isinstance(format, str) or format not in FORMATS:
            raise UsageError(f"format must be one of {', '.join(FORMATS)}, not {format!r:.80}")
        if isinstance(tools, str | Mapping) or not isinstance(tools, Iterable) or not (tools := list(tools)):
            raise UsageError(f"tools must be a list of one tool or more, not {tools!r:.80}")
        limits = checked_limits(options.get("limits"))
        known = within(limits, lambda: [read_tool(tool, options) for tool in tools])
        name, uses = Counter(tool.name for tool in known).most_common(1)[0]
        if uses > 1:
            raise UsageError(f"{uses} tools are named {name!r}")
        arguments = {"tools": tools, "format": format, "tool_choice": tool_choice, "parallel": parallel}
        node = _reply(known, FORMATS[format], tool_choice, parallel)
        self._recognizer = Combination(node, ToolCallParser, arguments | options)
        self._recognizer.tools = [{"type": "function", "function": tool.function} for tool in known]

    @property
    def tools(self) -> list[dict[str, Any]]:
        """The OpenAI-style definitions, as a chat template takes them."""
        return copy.deepcopy(list(self._recognizer.tools))


def _reply(tools: list[Tool], style: Format, choice: Any, parallel: bool | None) -> Node:
    is_named = choice not in ("auto", "required", "none")
    if parallel is None:
        parallel = style.is_parallel and not is_named
    calls = style.calls([_named(tools, choice)] if is_named else tools, inf if parallel else 1)
    marked = keeping(1, leaves.Marker(style.marker), calls)
    if choice not in ("auto", "none"):
        node = _reply_of(leaves.Literal(""), marked)
    else:
        unmarked = without(style.marker)
        text = Text(unmarked if style.needs_marker else unmarked & language_of(_NOT_AN_OBJECT))
        node = _reply_of(text, optional(marked) if choice == "auto" else Group([]))
    if style.needs_marker or choice == "none":
        return node
    return Either([node, _reply_of(leaves.Literal(""), calls)])


def _reply_of(content: Node, calls: Node) -> Node:
    return Group([content, calls], lambda values: ToolReply(content=values[0].strip(), calls=values[1] or []))


def _named(tools: list[Tool], choice: Any) -> Tool:
    name = choice
    if isinstance(choice, Mapping) and isinstance(function := choice.get("function", choice), Mapping):
        name = function.get("name")
    for tool in tools:
        if tool.name == name:
            return tool
    names = ", ".join(tool.name for tool in tools)
    raise UsageError(
        f'tool_choice must be "auto", "required", "none" or one of {names:.200}, not {choice!r:.80}'
    )
