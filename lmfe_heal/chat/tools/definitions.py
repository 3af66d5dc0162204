"""Reads a tool from an OpenAI-style definition or from a function."""

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from lmfe_heal.errors import SchemaError, UsageError
from lmfe_heal.parsers.json_schema.recognizer import JsonRecognizer
from lmfe_heal.parsers.public.arguments import checked_text

_NO_PARAMETERS = {"type": "object", "properties": {}}
_NOTHING_SAID = {**_NO_PARAMETERS, "required": []}
_PROSE = ("$schema", "title", "description")


class Tool(NamedTuple):
    function: dict[str, Any]
    """Its name, description and parameters, as a chat template shows them."""
    recognizer: JsonRecognizer
    arguments: Callable[[Any], dict[str, Any]]
    """Makes the arguments of the recognizer's value."""

    @property
    def name(self) -> str:
        return str(self.function["name"])


def read_tool(tool: Any, options: Mapping[str, Any]) -> Tool:
    """`options` are those of `JsonSchemaParser`."""
    if isinstance(tool, Tool):
        return tool
    if isinstance(tool, Mapping):
        function = _function_in(tool)
        with _faults_of(function["name"]):
            return Tool(function, JsonRecognizer(_object_schema(function["parameters"]), **options), dict)
    if not callable(tool):
        raise UsageError(f"a tool is an OpenAI-style definition or a function, not {tool!r:.80}")
    from lmfe_heal.chat.tools import functions  # pydantic is slow to import.

    with _faults_of(functions.name_of(tool)):
        model = functions.parameters_of(tool)
        recognizer = JsonRecognizer(model, **options)
    return Tool(functions.describe(tool, model), recognizer, functions.arguments_of)


@contextmanager
def _faults_of(name: str) -> Iterator[None]:
    try:
        yield
    except SchemaError as error:
        reason = f"in the parameters of the tool {name!r}, {error.reason}"
        raise SchemaError(reason, pointer=error.pointer, keyword=error.keyword) from None


def _function_in(tool: Mapping[str, Any]) -> dict[str, Any]:
    """Chat Completions nests the fields under "function", and the Responses API does not."""
    function = tool.get("function", tool)
    if tool.get("type", "function") != "function" or not isinstance(function, Mapping):
        raise UsageError(f'only tools of the type "function" can be called, not {tool!r:.80}')
    name = checked_text(function.get("name"), "a tool's name")
    for key in ("input_schema", "inputSchema"):
        if key in function and "parameters" not in function:
            raise UsageError(f'the tool {name!r} has "{key}", which must be named "parameters"')
    fields = {key: value for key, value in function.items() if key != "type" and value is not None}
    return copy.deepcopy({**fields, "parameters": fields.get("parameters", _NO_PARAMETERS)})


def _object_schema(parameters: Any) -> dict[str, Any]:
    if not isinstance(parameters, Mapping):
        raise SchemaError(f"expected a JSON schema as a dict, not {parameters!r:.80}")
    kinds = parameters.get("type", "object")
    if "object" not in (kinds if isinstance(kinds, list) else [kinds]):
        raise SchemaError(f'the type must be "object", not {kinds!r:.80}', keyword="type")
    schema = {**parameters, "type": "object"}
    # By custom this is a tool with no arguments, although as a schema it allows any.
    is_bare = all(key in _PROSE or schema[key] == _NOTHING_SAID.get(key, ...) for key in schema)
    return {**schema, "additionalProperties": False} if is_bare else schema
