"""The recognizer for whatever a user may pass as `schema`."""

import re
from typing import Any

from lmfe_heal.parsers.json_schema.recognizer import JsonRecognizer
from lmfe_heal.parsers.public.base import AnyParser, recognizer_of
from lmfe_heal.parsers.recognizer import Recognizer
from lmfe_heal.parsers.regex.parser import RegexRecognizer


def recognizer_for_schema(schema: Any) -> Recognizer | None:
    if schema is None:
        return None
    if isinstance(schema, AnyParser):
        return recognizer_of(schema)
    if isinstance(schema, re.Pattern) or type(schema).__module__.startswith("interegular."):
        return RegexRecognizer(schema)
    return JsonRecognizer(schema)
