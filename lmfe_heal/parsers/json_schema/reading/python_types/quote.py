"""`Quote`."""

from dataclasses import dataclass
from typing import Annotated, Any

from lmfe_heal.parsers.json_schema.reading.drafts import QUOTE


@dataclass(frozen=True)
class _FromTheSource:
    def __get_pydantic_json_schema__(self, core_schema: Any, handler: Any) -> dict[str, Any]:
        return {**handler(core_schema), QUOTE: True}


Quote = Annotated[str, _FromTheSource()]
"""A `str` that must stand in the `source` that is given to `generate` or to `JsonSchemaParser`."""
