"""What a user may pass as a schema."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any

from pydantic import TypeAdapter
from referencing import Resource

from lmfe_heal.errors import SchemaError, UsageError
from lmfe_heal.parsers.json_schema.reading.drafts import DEFAULT
from lmfe_heal.parsers.json_schema.reading.python_types import schema_of_type
from lmfe_heal.parsers.json_schema.reading.snapshot import check_size

_WRAPPED = ("json_schema", "schema", "response_format", "format")
_LABELS = {"name", "description", "strict"}
_MOST_WRAPPERS = 4


@dataclass(frozen=True)
class TypeDocument:
    """The schema that a Python type gave, without the type. It is read by pydantic's rules all the same."""

    document: Any


def unwrapped(schema: Any) -> Any:
    """The schema in a `response_format` of OpenAI's, or in any part of one that holds it."""
    schema = _parse(schema) if isinstance(schema, str | bytes) else schema
    for _ in range(_MOST_WRAPPERS):
        if not isinstance(schema, (dict, Mapping)) or schema.get("type") == "object":
            break
        kind, key = schema.get("type"), next((key for key in _WRAPPED if key in schema), None)
        if key is not None and _is_wrapper(schema, key):
            inner, description = schema[key], schema.get("description")
            schema = _parse(inner) if isinstance(inner, str) else inner
            if description and isinstance(schema, dict):
                schema = {"description": description, **schema}
        elif kind == "json_object" and len(schema) == 1:
            return {"type": "object"}
        elif kind == "json_schema" or (kind == "text" and len(schema) == 1):
            raise SchemaError("this response_format holds no schema", pointer="/type", keyword="type")
        else:
            break
    return schema


def _is_format(schema: Mapping[str, Any]) -> bool:
    return schema.get("type") in ("json_schema", "json_object")


def _is_wrapper(schema: Mapping[str, Any], key: str) -> bool:
    if _is_format(schema):
        is_only_labels = isinstance(schema[key], Mapping) and "name" in schema[key].keys() <= _LABELS
        return schema[key] is not None and not is_only_labels
    if key != "schema":
        inner = schema[key]
        return len(schema) == 1 and isinstance(inner, Mapping) and ("schema" in inner or _is_format(inner))
    is_labelled = all(isinstance(schema.get(name), str | None) for name in ("name", "description"))
    is_known = "name" in schema or schema.keys() - {key} <= _LABELS
    return is_labelled and is_known and schema[key] is not None and DEFAULT.keywords.isdisjoint(schema)


def document_of(schema: Any) -> tuple[Any, TypeAdapter[Any] | None]:
    """The schema as JSON data and, if it came from a type, the adapter that makes values of that type."""
    if isinstance(schema, dict | bool):
        return schema, None
    if isinstance(schema, TypeDocument):
        return schema.document, TypeAdapter(Any)
    if schema is None:
        return True, None
    if isinstance(schema, Mapping):
        return dict(schema), None
    if isinstance(schema, str | bytes):
        return _parse(schema), None
    if isinstance(schema, Resource):
        return schema.contents, None
    if isinstance(schema, PathLike):
        raise SchemaError("no file is opened; pass the file's text, as in path.read_bytes()")
    if isinstance(schema, list | tuple | set | int | float):
        raise SchemaError(f"expected a dict, a bool, JSON text or a Python type, found {schema!r:.60}")
    return schema_of_type(schema)


def documents_by_uri(registry: Any) -> dict[str, Any]:
    """Taking a `Registry`'s contents leaves its `retrieve` hook behind, so nothing is ever fetched."""
    if registry is None:
        return {}
    has_id = isinstance(registry, dict) and isinstance(registry.get("$id"), str)
    if has_id or isinstance(registry, Resource):
        registry = [registry]
    if isinstance(registry, str | bytes) or not isinstance(registry, Iterable):
        raise UsageError(
            "registry must be a referencing.Registry, a mapping from URI to schema, or a list of schemas "
            f"that have an $id, not {type(registry).__name__}"
        )
    documents = {}
    for entry in registry.items() if isinstance(registry, Mapping) else registry:
        uri, schema = entry if isinstance(entry, tuple | list) and len(entry) == 2 else (None, entry)
        document, _ = document_of(schema)
        if uri is None and isinstance(document, dict):
            uri = document.get("$id", document.get("id"))
        if not isinstance(uri, str):
            raise UsageError("a schema in the registry has no URI; give it an $id, or pass {uri: schema}")
        documents[uri.rstrip("#")] = document
    return documents


def _parse(text: str | bytes) -> Any:
    check_size(len(text))
    try:
        return json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
    except ValueError as error:
        raise SchemaError(
            f"the text is not JSON: {error}; pass the schema itself, not its path or URL"
        ) from None
