"""Reads a tool from a definition, a function or a class."""

import copy
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from lmfe_heal.chat.tools.sdks import function_in, is_definition
from lmfe_heal.errors import SchemaError, UsageError
from lmfe_heal.parsers.json_schema.recognizer import JsonRecognizer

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
    if is_definition(tool):
        function = function_in(tool, is_openapi=options.get("dialect") == "openapi")
        if isinstance(function.get("parameters"), type):
            return _of_class(function, options)
        function = copy.deepcopy({**function, "parameters": function.get("parameters", _NO_PARAMETERS)})
        with _faults_of(function["name"]):
            return Tool(function, JsonRecognizer(_object_schema(function["parameters"]), **options), dict)
    if not callable(tool):
        raise UsageError(f"a tool is a definition, a function or a pydantic model, not {tool!r:.80}")
    from lmfe_heal.chat.tools import functions  # pydantic is slow to import.

    if functions.is_record(tool):
        description = inspect.cleandoc(vars(tool).get("__doc__") or "")
        return _of_class({"name": tool.__name__, "description": description, "parameters": tool}, options)
    with _faults_of(functions.name_of(tool)):
        model = functions.parameters_of(tool)
        recognizer = JsonRecognizer(model, **options)
    return Tool(functions.describe(tool, model), recognizer, functions.arguments_of)


def _of_class(function: dict[str, Any], options: Mapping[str, Any]) -> Tool:
    """The class's fields are the parameters."""
    from lmfe_heal.chat.tools import functions

    with _faults_of(function["name"]):
        recognizer = JsonRecognizer(function["parameters"], **options)
        assert recognizer.adapter is not None
        parameters = functions.parameters_in(recognizer.adapter.json_schema())
        _object_schema(parameters)
    return Tool({**function, "parameters": parameters}, recognizer, functions.fields_of)


@contextmanager
def _faults_of(name: str) -> Iterator[None]:
    try:
        yield
    except SchemaError as error:
        reason = f"in the parameters of the tool {name!r}, {error.reason}"
        raise SchemaError(reason, pointer=error.pointer, keyword=error.keyword) from None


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
