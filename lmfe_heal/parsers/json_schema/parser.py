"""`JsonSchemaParser`."""

from __future__ import annotations

import json
from typing import Any, Literal

from lmfe_heal.errors import UsageError
from lmfe_heal.parsers.json_schema.logic.values import ARRAY, OBJECT
from lmfe_heal.parsers.json_schema.reading.reader import read_schema
from lmfe_heal.parsers.json_schema.reading.references import Documents
from lmfe_heal.parsers.json_schema.reading.sources import document_of, documents_by_uri
from lmfe_heal.parsers.json_schema.states import document
from lmfe_heal.parsers.json_schema.states.style import Style
from lmfe_heal.parsers.protocol import Parser, State, nesting_error


class JsonSchemaParser(Parser):
    """The JSON documents that a schema allows.

    `schema` is a dict, a bool, JSON text, a pydantic model or any type that `TypeAdapter` takes.
    None is any JSON.

    These shape what the model writes, and never reject text that the prompt already holds:

    - `key_order`: "any", or "declared" for the order of `properties`.
    - `undeclared_keys`: whether an object that declares properties, and says nothing of others, is
      offered invented keys.
    - `require_all_keys`: whether the optional keys must be filled too.
    - `max_whitespace`: the longest run of whitespace.

    `registry` holds the outside documents that references name, as a `referencing.Registry`, a mapping
    from URI to schema, or a list of schemas that have an `$id`.
    With `check_formats=False`, `format` is only an annotation.
    """

    def __init__(
        self,
        schema: Any = None,
        *,
        key_order: Literal["any", "declared"] = "any",
        undeclared_keys: bool = False,
        require_all_keys: bool = False,
        max_whitespace: int = 96,
        registry: Documents = None,
        check_formats: bool = True,
    ) -> None:
        if key_order not in ("any", "declared"):
            raise UsageError(f'key_order must be "any" or "declared", not {key_order!r}')
        if type(max_whitespace) is not int or max_whitespace < 0:
            raise UsageError(f"max_whitespace must be a whole number, zero or more, not {max_whitespace!r}")
        self._style = Style(
            key_order == "declared", bool(undeclared_keys), bool(require_all_keys), max_whitespace
        )
        try:
            self._document, self._adapter = document_of(schema)
            registry = documents_by_uri(registry)
            for_pydantic = self._adapter is not None
            self._root = read_schema(
                self._document, registry, check_formats=check_formats, for_pydantic=for_pydantic
            )
        except RecursionError:
            raise nesting_error() from None
        self._arguments = {
            "schema": schema,
            "key_order": key_order,
            "undeclared_keys": undeclared_keys,
            "require_all_keys": require_all_keys,
            "max_whitespace": max_whitespace,
            "registry": registry,
            "check_formats": check_formats,
        }

    def __getstate__(self) -> dict[str, Any]:
        return self._arguments

    def __setstate__(self, arguments: dict[str, Any]) -> None:
        JsonSchemaParser.__init__(self, **arguments)

    def _start(self) -> State:
        return document.start(self._root, self._style)

    def _resume(self, prefill: bytes) -> State:
        return document.resume(self._root, self._style, prefill)

    @property
    def _root_openers(self) -> str:
        kinds = self._root.allowed_kinds()
        return "{" * bool(kinds & OBJECT) + "[" * bool(kinds & ARRAY)

    def _value(self, text: str) -> Any:
        try:
            return json.loads(text) if self._adapter is None else self._adapter.validate_json(text)
        except RecursionError:
            raise nesting_error("the output") from None
