"""The schema of a Python type: pydantic's own, tightened until whatever it allows also validates."""

from typing import Any

from pydantic import PydanticUndefinedAnnotation, PydanticUserError, TypeAdapter
from pydantic_core import PydanticOmit
from pydantic_core import SchemaError as CoreSchemaError

from lmfe_heal.errors import SchemaError
from lmfe_heal.parsers.json_schema.reading.python_types.generator import TightSchema
from lmfe_heal.parsers.json_schema.reading.python_types.stand_ins import with_stand_ins


def schema_of_type(annotation: Any) -> tuple[dict[str, Any], TypeAdapter[Any]]:
    try:
        adapter = (
            annotation if isinstance(annotation, TypeAdapter) else TypeAdapter(with_stand_ins(annotation))
        )
        core: Any = dict(adapter.core_schema)  # Reading it also finishes a type whose build was deferred.
        return TightSchema(adapter._config or {}).generate(core), adapter
    except (PydanticUserError, PydanticUndefinedAnnotation) as error:
        reason = error.message
    except (CoreSchemaError, PydanticOmit, LookupError, NameError, TypeError, ValueError) as error:
        reason = f"{type(error).__name__}: {error}"
    raise SchemaError(f"pydantic can't make a schema of {annotation!r:.80}: {reason}")
