"""The parser for whatever a user may pass as `schema`."""

from __future__ import annotations

import re
from typing import Any

from lmfe_heal.parsers.json_schema.parser import JsonSchemaParser
from lmfe_heal.parsers.protocol import Parser, as_parser
from lmfe_heal.parsers.regex.parser import RegexParser


def parser_for(schema: Any) -> Parser | None:
    if schema is None:
        return None
    if hasattr(type(schema), "_enforced"):
        return as_parser(schema)
    if isinstance(schema, re.Pattern) or type(schema).__module__.startswith("interegular."):
        return RegexParser(schema)
    return JsonSchemaParser(schema)
