"""Tool definitions as the SDKs write them: OpenAI's, Anthropic's, Gemini's, MCP's and LangChain's.

Objects are known by their members, so no SDK is imported.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from lmfe_heal.errors import UsageError
from lmfe_heal.parsers.json_schema.reading.openapi import respelled
from lmfe_heal.parsers.public.arguments import checked_text

_SCHEMA_KEYS = (
    *("parameters", "input_schema", "inputSchema", "args_schema"),
    *("parametersJsonSchema", "parameters_json_schema", "params_json_schema"),
)
# These say nothing of a call's arguments, whatever they hold.
_OTHER_KEYS = {
    *("outputSchema", "output_schema", "response", "responseJsonSchema", "response_json_schema"),
    *("return", "returns", "annotations", "_meta", "meta", "metadata", "cache_control", "execution"),
}
_GROUP_KEYS = ("function_declarations", "functionDeclarations")
_TYPES = ("object", "array", "string", "number", "integer", "boolean", "str", "int", "float", "bool", "dict")


def ungrouped(tools: Iterable[Any]) -> list[Any]:
    """One entry for each function, as a tool of Gemini's holds several."""
    found: list[Any] = []
    for tool in tools:
        is_group = any(
            hasattr(tool, key) or (isinstance(tool, Mapping) and key in tool) for key in _GROUP_KEYS
        )
        found += _declarations(_fields(tool)) if is_group else [tool]
    return found


def is_definition(tool: Any) -> bool:
    """As against a function or a class, whose own signature gives the parameters."""
    is_labelled = isinstance(getattr(tool, "name", None), str) and not isinstance(tool, type)
    if callable(tool):
        return is_labelled and any(hasattr(tool, key) for key in _SCHEMA_KEYS)
    return is_labelled or isinstance(tool, Mapping) or hasattr(tool, "model_dump") or hasattr(tool, "to_dict")


def function_in(tool: Any, *, is_openapi: bool) -> dict[str, Any]:
    """The fields in OpenAI's form. Any "parameters" are in JSON Schema's own spelling, or are a class."""
    outer = _fields(tool)
    # Chat Completions nests the fields under "function", and the Responses API does not.
    fields = _fields(outer["function"]) if "function" in outer else outer
    kind = outer.get("type", "function")
    if "name" not in fields and kind == "object" and "title" in fields:  # LangChain takes a titled schema.
        described = {key: fields.pop(key) for key in ("description",) if key in fields}
        return {"name": checked_text(fields.pop("title"), "a tool's name"), **described, "parameters": fields}
    if kind != "function" and not (kind == "custom" and "input_schema" in fields):
        raise UsageError(f'only tools of the type "function" can be called, not {tool!r:.80}')
    name = checked_text(fields.get("name"), "a tool's name")
    key = _schema_key(name, fields, {} if fields is outer else outer)
    # What the other SDKs keep beside the schema, such as icons and callbacks, is not for the model.
    shown = fields.keys() - {"type"} if key in ("parameters", None) else ("name", "description")
    function = {field: value for field, value in fields.items() if field in shown}
    if key is not None:
        function["parameters"] = _schema(fields[key], is_openapi)
    return function


def _declarations(group: dict[str, Any]) -> list[Any]:
    if others := group.keys() - _GROUP_KEYS:
        raise UsageError(f"only functions can be called, not the tool {min(others)!r}")
    listed: Any = next(iter(group.values()), [])
    if not isinstance(listed, list | tuple):
        raise UsageError(f"function_declarations must be a list, not {listed!r:.80}")
    return [
        fields | {"parameters": _schema(fields["parameters"], True)} if "parameters" in fields else fields
        for fields in map(_fields, listed)
    ]


def _fields(tool: Any) -> dict[str, Any]:
    if hasattr(tool, "tool_call_schema"):
        # Unlike LangChain's args_schema, this has no injected arguments. Its oldest tools have neither.
        is_old = getattr(tool, "args_schema", None) is None and hasattr(tool, "args")
        schema = {"properties": tool.args, "required": [*tool.args]} if is_old else tool.tool_call_schema
        tool = {"name": tool.name, "description": tool.description, "args_schema": schema}
    elif hasattr(tool, "model_dump"):
        classes = {key: kind for key in _SCHEMA_KEYS if isinstance(kind := getattr(tool, key, None), type)}
        tool = tool.model_dump(mode="json", by_alias=True, exclude_none=True, fallback=repr) | classes
    elif hasattr(tool, "to_dict"):
        tool = tool.to_dict()
    elif hasattr(tool, "name"):
        known = {key: getattr(tool, key, None) for key in ("name", "description", *_SCHEMA_KEYS)}
        tool = {
            key: value for key, value in getattr(tool, "__dict__", {}).items() if _is_schema(value)
        } | known
    if not isinstance(tool, Mapping):
        raise UsageError(f"a tool's definition is a dict, not {tool!r:.80}")
    return {key: value for key, value in tool.items() if value is not None}


def _schema_key(name: str, fields: dict[str, Any], outer: dict[str, Any]) -> str | None:
    """Refuses a schema under any other key, since the tool would silently take no arguments."""
    keys = [key for key in _SCHEMA_KEYS if key in fields]
    for key in keys[1:]:
        if fields[key] != fields[keys[0]]:
            raise UsageError(f'the tool {name!r} has two schemas, "{keys[0]}" and "{key}"; keep one')
    read = {*_SCHEMA_KEYS, *(["args"] if "args_schema" in fields else [])}
    unread = {key: value for key, value in fields.items() if key not in read}
    for key, value in [*unread.items(), *((key, outer[key]) for key in outer if key != "function")]:
        if key not in _OTHER_KEYS and _is_schema(value):
            raise UsageError(
                f'the tool {name!r} has a schema under "{key}", where it is not read; give the '
                'arguments as {"type": "object", "properties": {...}} under "parameters", beside "name"'
            )
    return next(iter(keys), None)


def _is_schema(value: Any, depth: int = 2) -> bool:
    """Also a dict or list of schemas, one for each argument."""
    if isinstance(value, str):
        return depth == 2 and value.lstrip().startswith("{") and '"properties"' in value
    if isinstance(value, Mapping):
        has_keyword = not value.keys().isdisjoint(
            ("properties", "$schema", "$ref", "anyOf", "oneOf", "allOf")
        )
        if has_keyword or str(value.get("type")).lower() in _TYPES:
            return True
        value = list(value.values())
    if isinstance(value, list | tuple):
        return depth > 1 and any(_is_schema(item, depth - 1) for item in value)
    return isinstance(value, type)


def _schema(schema: Any, is_openapi: bool) -> Any:
    if hasattr(schema, "model_dump") and not isinstance(schema, type):
        schema = _fields(schema)
    if not isinstance(schema, Mapping):
        return schema
    is_gemini = "OBJECT" in (schema.get("type"), schema.get("type_"))
    return _plain(schema) if is_openapi or is_gemini else schema


def _plain(schema: Any) -> Any:
    """OpenAPI's dialect as JSON Schema, which is what templates read and what models have seen."""
    if isinstance(schema, list):
        return [_plain(item) for item in schema]
    if not isinstance(schema, Mapping):
        return schema
    plain = respelled(dict(schema))
    plain.pop("propertyOrdering", None)
    if schema.get("default", ...) is None:  # An SDK's dump has this for what is unset.
        del plain["default"]
    for key, value in plain.items():
        if key in ("properties", "patternProperties", "$defs", "defs", "definitions") and isinstance(
            value, Mapping
        ):
            plain[key] = {name: _plain(part) for name, part in value.items()}
        elif key in ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not"):
            plain[key] = _plain(value)
    if plain.pop("nullable", False) is not True:
        return plain
    if isinstance(plain.get("type"), str) and plain.keys().isdisjoint(
        ("enum", "const", "$ref", "anyOf", "oneOf", "allOf", "not")
    ):
        return plain | {"type": list(dict.fromkeys([plain["type"], "null"]))}
    described = {key: plain.pop(key) for key in ("description",) if key in plain}
    return {**described, "anyOf": [plain, {"type": "null"}]}
