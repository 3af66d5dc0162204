"""`ToolCallParser`."""

import copy
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

from lmfe_heal.chat.replies.formats import FORMATS, ReplyFormat
from lmfe_heal.chat.replies.grammar import Wanted
from lmfe_heal.chat.replies.recognizer import ReplyRecognizer
from lmfe_heal.chat.tools.definitions import Tool, read_tool
from lmfe_heal.chat.tools.sdks import ungrouped
from lmfe_heal.errors import UsageError
from lmfe_heal.parsers.limits import checked_limits
from lmfe_heal.parsers.metering import within
from lmfe_heal.parsers.public.arguments import checked_text
from lmfe_heal.parsers.public.combinators import Combinator


class ToolCallParser(Combinator):
    """A reply that calls tools, each with arguments that its own schema allows. Its value is a `ToolReply`.

    `tools` are definitions or typed functions, which are never run. The format "auto" is learned from the
    text `chat_template`, or else from the template of the model that generates; it takes in the model's
    reasoning too. `tool_choice` is "auto" for text or calls or both, "required", "none", a tool's name, or
    OpenAI's `allowed_tools`. `parallel` says whether a reply may hold several calls: by default it may where
    the format has a way, but not for a named tool. Other options are those of `JsonSchemaParser`, and shape
    the arguments.
    """

    def __init__(
        self,
        tools: Iterable[Mapping[str, Any] | Callable[..., Any]],
        *,
        format: Literal["auto", "hermes", "qwen", "llama3", "mistral"] = "auto",
        tool_choice: str | Mapping[str, Any] = "auto",
        parallel: bool | None = None,
        chat_template: str | None = None,
        **options: Any,
    ) -> None:
        if not isinstance(format, str) or format not in ("auto", *FORMATS):
            raise UsageError(f"format must be one of auto, {', '.join(FORMATS)}, not {format!r:.80}")
        if chat_template is not None and format != "auto":
            raise UsageError(f'chat_template goes with format="auto"; {format!r} has no use for one')
        given = checked_tools(tools)
        known = read_tools(given, {name: value for name, value in options.items() if name != "source"})
        wanted = chosen(known, tool_choice, parallel)
        style: ReplyFormat | None = FORMATS.get(format)
        if chat_template is not None:
            from lmfe_heal.chat.replies.learning import learn, stage_after  # jinja2 is slow to import.

            learned = learn(checked_text(chat_template, "chat_template"), with_tools=True)
            style = learned.with_calls()
            # The prompt may have been rendered with thinking on or off.
            may_be_open = stage_after(learned.prompt, style) == "reasoning"
            wanted = wanted._replace(stage="unknown" if may_be_open else "start")
        recognizer: Any = ReplyRecognizer(known, style, wanted)
        if options.get("source") is not None:
            recognizer = recognizer.with_source(options["source"])
        self._recognizer = recognizer
        arguments = {"tools": given, "format": format, "tool_choice": tool_choice, "parallel": parallel}
        recognizer.kind = ToolCallParser
        recognizer.arguments = arguments | {"chat_template": chat_template} | options

    @property
    def tools(self) -> list[dict[str, Any]]:
        """The OpenAI-style definitions, as a chat template takes them."""
        return copy.deepcopy(list(self._recognizer.tools))


def checked_tools(tools: Any) -> list[Any]:
    if (
        isinstance(tools, str | Mapping)
        or not isinstance(tools, Iterable)
        or not (tools := ungrouped(list(tools)))
    ):
        raise UsageError(f"tools must be a list of one tool or more, not {tools!r:.80}")
    return list(tools)


def read_tools(tools: Sequence[Any], options: Mapping[str, Any]) -> list[Tool]:
    limits = checked_limits(options.get("limits"))
    known = within(limits, lambda: [read_tool(tool, options) for tool in tools])
    name, uses = Counter(tool.name for tool in known).most_common(1)[0]
    if uses > 1:
        raise UsageError(f"{uses} tools are named {name!r}")
    return known


def chosen(tools: list[Tool], choice: Any, parallel: bool | None) -> Wanted:
    """Reads `tool_choice`."""
    if isinstance(choice, Mapping) and choice.get("type") == "allowed_tools":
        # Chat Completions nests these two fields, and the Responses API does not.
        fields = choice.get("allowed_tools", choice)
        listed = fields.get("tools") if isinstance(fields, Mapping) else None
        if not isinstance(listed, list) or not listed or fields.get("mode") not in ("auto", "required"):
            raise UsageError(f'allowed_tools needs "tools" and a "mode", auto or required: {choice!r:.80}')
        names = {_named(tools, each).name for each in listed}
        tools, choice = [tool for tool in tools if tool.name in names], fields["mode"]
    if choice in ("auto", "required", "none"):
        return Wanted([] if choice == "none" else tools, choice == "required", parallel)
    return Wanted([_named(tools, choice)], True, bool(parallel))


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
