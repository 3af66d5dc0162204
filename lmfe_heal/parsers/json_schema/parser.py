"""`JsonSchemaParser`."""

from __future__ import annotations

import json
from typing import Any, Literal

from lmfe_heal import caching
from lmfe_heal.errors import UsageError
from lmfe_heal.parsers.json_schema.logic.constraints import Constraint
from lmfe_heal.parsers.json_schema.logic.values import ARRAY, OBJECT
from lmfe_heal.parsers.json_schema.reading.reader import read_schema
from lmfe_heal.parsers.json_schema.reading.references import Documents
from lmfe_heal.parsers.json_schema.reading.snapshot import Snapshot
from lmfe_heal.parsers.json_schema.reading.sources import document_of, documents_by_uri
from lmfe_heal.parsers.json_schema.states import document
from lmfe_heal.parsers.json_schema.states.style import Style
from lmfe_heal.parsers.limits import Limits, checked_limits
from lmfe_heal.parsers.metering import check_time, nesting_error, within
from lmfe_heal.parsers.protocol import Parser, State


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
    With `check_formats=False`, `format` is only an annotation. `limits` bound what the schema may cost.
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
        limits: Limits | None = None,
    ) -> None:
        if key_order not in ("any", "declared"):
            raise UsageError(f'key_order must be "any" or "declared", not {key_order!r}')
        if type(max_whitespace) is not int or max_whitespace < 0:
            raise UsageError(f"max_whitespace must be a whole number, zero or more, not {max_whitespace!r}")
        self._style = Style(
            key_order == "declared", bool(undeclared_keys), bool(require_all_keys), max_whitespace
        )
        self._limits = checked_limits(limits)
        self._options = {
            "key_order": key_order,
            "undeclared_keys": undeclared_keys,
            "require_all_keys": require_all_keys,
            "max_whitespace": max_whitespace,
            "check_formats": check_formats,
            "limits": limits,
        }
        within(self._limits, self._build, schema, registry)

    def _build(self, schema: Any, registry: Documents) -> None:
        check_time()
        document, self._adapter = document_of(schema)
        documents = documents_by_uri(registry)
        self._type = None if self._adapter is None else schema
        self._snapshot = Snapshot(document, documents)
        self._read(document, documents)

    def _read(self, document: Any, documents: dict[str, Any]) -> None:
        check_formats, for_pydantic = bool(self._options["check_formats"]), self._adapter is not None
        self._constraint, _ = read_schema(
            document, documents, check_formats=check_formats, for_pydantic=for_pydantic
        )
        self._generation = caching.generation

    @property
    def _root(self) -> Constraint:
        """What outputs work out stays on the constraints. To drop it with the caches, they are read anew."""
        if self._generation != caching.generation and self._snapshot.is_a_copy:
            within(self._limits, self._read, *self._snapshot.load())
        return self._constraint

    @property
    def _document(self) -> Any:
        return self._snapshot.load()[0]

    @property
    def _arguments(self) -> dict[str, Any]:
        document, registry = self._snapshot.load()
        return {
            "schema": document if self._adapter is None else self._type,
            "registry": registry,
            **self._options,
        }

    def __getstate__(self) -> dict[str, Any]:
        return self._arguments

    def __setstate__(self, arguments: dict[str, Any]) -> None:
        JsonSchemaParser.__init__(self, **arguments)

    def _start(self) -> State:
        return document.start(self._root, self._style)

    def _resume(self, prefill: bytes) -> State:
        return within(self._limits, document.resume, self._root, self._style, prefill)

    @property
    def _root_openers(self) -> str:
        kinds = self._root.allowed_kinds()
        return "{" * bool(kinds & OBJECT) + "[" * bool(kinds & ARRAY)

    def _value(self, text: str) -> Any:
        try:
            return json.loads(text) if self._adapter is None else self._adapter.validate_json(text)
        except RecursionError:
            raise nesting_error("the output") from None
