"""The schema of a Python type, by way of pydantic."""

from __future__ import annotations

from typing import Any

from pydantic import PydanticUserError, TypeAdapter

from lmfe_heal.errors import SchemaError


def schema_of_type(annotation: Any) -> tuple[dict[str, Any], TypeAdapter[Any]]:
    try:
        adapter = annotation if isinstance(annotation, TypeAdapter) else TypeAdapter(annotation)
        return adapter.json_schema(), adapter
    except PydanticUserError as error:
        raise SchemaError(f"pydantic can't make a schema of {annotation!r:.80}: {error.message}") from None
