"""The prompt for each record. It is filled in one pass, so nothing in a record is read as a field."""

import re
from collections.abc import Mapping

from lmfe_heal.errors import UsageError

# A name has no quote, so that an example of JSON needs no escaping.
_NAME = r"""[^{}"'\s](?:[^{}"\n]*)"""
_FIELD = re.compile(rf"\{{(?P<literal>\{{{_NAME}\}})\}}|\{{(?P<name>{_NAME})\}}")


class PromptTemplate:
    def __init__(self, text: str) -> None:
        self._text = text
        self.fields = list(dict.fromkeys(found["name"] for found in _FIELD.finditer(text) if found["name"]))
        if not self.fields:
            raise UsageError(
                "the prompt names no field of the records; write one in single braces, as {text}"
            )

    def fill(self, texts: Mapping[str, str]) -> str:
        return _FIELD.sub(lambda found: found["literal"] or texts[found["name"]], self._text)
