"""How each family of models writes its calls."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from lmfe_heal.chat.tools.calls import ToolCall
from lmfe_heal.chat.tools.definitions import Tool
from lmfe_heal.parsers.combinators.combined import node_of
from lmfe_heal.parsers.combinators.leaves import Literal, Marker
from lmfe_heal.parsers.combinators.nodes import Either, Group, Node, keeping, optional, separated
from lmfe_heal.parsers.regex.parser import RegexRecognizer

_SPACE = r"[ \t\r\n]{0,8}"


class Format(NamedTuple):
    marker: str
    """What starts the calls."""
    calls: Callable[[Sequence[Tool], float], Node]
    """What follows the marker: from one call to so many. The value is a list of `ToolCall`."""
    needs_marker: bool = True
    """If not, a reply that starts with `{` is a call too."""
    is_parallel: bool = True


def _pattern(pattern: str) -> Node:
    return node_of(RegexRecognizer(pattern))


def _open_call(tools: Sequence[Tool], arguments_key: str, before_name: str = "") -> Node:
    """A call's object, up to the end of its arguments. The name comes first, as it selects their schema."""
    between = _pattern(f',{_SPACE}"{arguments_key}": ?')

    def call_of(tool: Tool) -> Node:
        parts = [Literal(json.dumps(tool.name, ensure_ascii=False)), between, node_of(tool.recognizer)]
        return Group(parts, lambda values: ToolCall(name=tool.name, arguments=tool.arguments(values[2])))

    return keeping(1, _pattern(rf'\{{{_SPACE}{before_name}"name": ?'), Either(map(call_of, tools)))


def _hermes(tools: Sequence[Tool], most: float) -> Node:
    parts = [_pattern(_SPACE), _open_call(tools, "arguments"), _pattern(rf"{_SPACE}\}}{_SPACE}")]
    # The whitespace between two calls may also end the reply, so that writing it does not force another call.
    between = [_pattern(_SPACE)] if most > 1 else []
    return separated(keeping(1, *parts, Marker("</tool_call>"), *between), Marker("<tool_call>"), 1, most)


def _llama3(tools: Sequence[Tool], most: float) -> Node:
    opening = _open_call(tools, "parameters", f'(?:"type": ?"function",{_SPACE})?')
    calls = separated(keeping(0, opening, _pattern(rf"{_SPACE}\}}")), _pattern(f";{_SPACE}"), 1, most)
    return keeping(1, _pattern(_SPACE), calls)


def _mistral(tools: Sequence[Tool], most: float) -> Node:
    call_id = keeping(1, _pattern(f',{_SPACE}"id": ?"'), _pattern("[a-zA-Z0-9]{9}"), Literal('"'))
    parts = [_open_call(tools, "arguments"), optional(call_id), _pattern(rf"{_SPACE}\}}")]
    call = Group(parts, lambda values: replace(values[0], id=values[1]))
    calls = separated(call, _pattern(f",{_SPACE}"), 1, most)
    return keeping(1, _pattern(rf" ?\[{_SPACE}"), calls, _pattern(rf"{_SPACE}\]"))


_HERMES = Format("<tool_call>", _hermes)
FORMATS = {
    "hermes": _HERMES,
    "qwen": _HERMES,
    # Llama 3's chat templates refuse a turn with several calls.
    "llama3": Format("<|python_tag|>", _llama3, needs_marker=False, is_parallel=False),
    "mistral": Format("[TOOL_CALLS]", _mistral),
}
