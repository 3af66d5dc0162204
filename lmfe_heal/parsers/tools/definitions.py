"""Reads a tool from an OpenAI-style definition or from a function."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from lmfe_heal.errors import SchemaError, UsageError
from lmfe_heal.parsers.combinators.combined import checked_text
from lmfe_heal.parsers.json_schema.parser import JsonSchemaParser

_NO_PARAMETERS = {"type": "object", "properties": {}}
_PROSE = ("title", "description")


class Tool(NamedTuple):
    name: str
    definition: dict[str, Any]
    """In the form that chat templates take."""
    parser: JsonSchemaParser
    arguments: Callable[[Any], dict[str, Any]]
    """Makes the arguments of the parser's value."""


def read_tool(tool: Any, options: Mapping[str, Any]) -> Tool:
    """`options` are those of `JsonSchemaParser`."""
    if isinstance(tool, Mapping):
        function = _function_in(tool)
        name, arguments = function["name"], dict
    elif callable(tool):
        from lmfe_heal.parsers.tools import functions  # pydantic is slow to import.

        name, arguments = functions.name_of(tool), functions.arguments_of
    else:
        raise UsageError(f"a tool is an OpenAI-style definition or a function, not {tool!r:.80}")
    try:
        if isinstance(tool, Mapping):
            parser = JsonSchemaParser(_object_schema(function["parameters"]), **options)
        else:
            parser = JsonSchemaParser(functions.parameters_of(tool), **options)
            function = functions.describe(tool, parser._document)
    except SchemaError as error:
        reason = f"in the parameters of the tool {name!r}, {error.reason}"
        raise SchemaError(reason, pointer=error.pointer, keyword=error.keyword) from None
    return Tool(name, {"type": "function", "function": function}, parser, arguments)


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
    said = {key for key, value in schema.items() if key not in _PROSE and value not in ({}, [])}
    # By custom this is a tool with no arguments, although as a schema it allows any.
    return (
        {**schema, "additionalProperties": False}
        if said == {"type"} and "additionalProperties" not in schema
        else schema
    )
