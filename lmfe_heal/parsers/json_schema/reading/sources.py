"""What a user may pass as a schema."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from lmfe_heal.errors import SchemaError

if TYPE_CHECKING:
    from pydantic import TypeAdapter


def document_of(schema: Any) -> tuple[Any, TypeAdapter[Any] | None]:
    """The schema as JSON data and, if it came from a type, the adapter that makes values of that type."""
    if isinstance(schema, dict | bool):
        return schema, None
    if schema is None:
        return True, None
    if isinstance(schema, Mapping):
        return dict(schema), None
    if isinstance(schema, str | bytes):
        return _parse(schema), None
    from lmfe_heal.parsers.json_schema.reading.python_types import (
        schema_of_type,
    )  # pydantic is slow to import.

    return schema_of_type(schema)


def _parse(text: str | bytes) -> Any:
    try:
        return json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
    except ValueError as error:
        raise SchemaError(f"the text is not JSON: {error}") from None
