"""Has pydantic name a finer format where one standard name would stand for types that differ."""

from collections.abc import Mapping
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

URL_WITH_SCHEMES = "url:"
"""Is followed by the allowed schemes, with commas between. With none, any scheme will do."""


class FinerFormats(GenerateJsonSchema):
    def url_schema(self, schema: core_schema.UrlSchema) -> JsonSchemaValue:
        return {**super().url_schema(schema), "format": _url_format(schema)}

    def multi_host_url_schema(self, schema: core_schema.MultiHostUrlSchema) -> JsonSchemaValue:
        return {**super().multi_host_url_schema(schema), "format": _url_format(schema)}


def _url_format(schema: Mapping[str, Any]) -> str:
    return URL_WITH_SCHEMES + ",".join(schema.get("allowed_schemes") or ())
