"""The constraint of a standard request, in the form of vLLM's `structured_outputs`."""

import json
import re
from collections.abc import Mapping
from functools import partial
from typing import Any

from lmfe_heal.errors import UsageError
from lmfe_heal.parsers.limits import Limits
from lmfe_heal.parsers.recognizer import Recognizer
from lmfe_heal.serving import descriptions
from lmfe_heal.serving.arguments import parsed
from lmfe_heal.serving.parser_cache import shared_cache
from lmfe_heal.serving.structural_tags import as_meant, read_structural_tag
from lmfe_heal.vocabulary import Vocabulary

_KINDS = ("json", "json_object", "regex", "choice", "grammar", "structural_tag")
_SWITCHES = ("disable_any_whitespace", "disable_additional_properties")
"""The second asks for what we do anyway: no key that the schema does not invite."""


def structured_parser(
    outputs: Mapping[str, Any], vocabulary: Vocabulary, *, max_whitespace: int | None = None
) -> Recognizer:
    """The parser for a mapping such as {"regex": "a+"}. A schema, a choice or a tag may be JSON text.

    Keys are written in the schema's order, as OpenAI's protocol promises.
    """
    given = {name: value for name, value in outputs.items() if value is not None}
    if unknown := [name for name in given if name not in (*_KINDS, *_SWITCHES)]:
        raise UsageError(
            f"structured_outputs can't set {unknown[0]!r:.80}, only {', '.join(_KINDS + _SWITCHES)}"
        )
    kinds = [name for name in _KINDS if name in given]
    if len(kinds) != 1:
        raise UsageError(f"structured_outputs needs exactly one of {', '.join(_KINDS)}")
    kind, value = kinds[0], given[kinds[0]]
    if kind == "json_object":
        if value is not True:
            raise UsageError("json_object can only be true; leave structured_outputs out for free text")
        kind, value = "json", {"type": "object"}
    if kind in ("regex", "grammar") and not isinstance(value, str):
        raise UsageError(f"{kind} must be text, not {value!r:.80}")
    try:
        text = value if isinstance(value, str) else json.dumps(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise UsageError(f"{kind} is not JSON data: {error}") from None
    whitespace = 0 if given.get("disable_any_whitespace") else max_whitespace
    key = (kind, text, whitespace, vocabulary if kind == "structural_tag" else None)
    return shared_cache().get(key, partial(_build, kind, text, whitespace, vocabulary))


def _build(
    kind: str, text: str, whitespace: int | None, vocabulary: Vocabulary, limits: Limits
) -> Recognizer:
    options = {"key_order": "declared"} | ({} if whitespace is None else {"max_whitespace": whitespace})
    if kind == "structural_tag":
        return read_structural_tag(parsed(text, kind), vocabulary, options, limits)
    if kind == "json":
        description = {"type": "JsonSchemaParser", "schema": as_meant(parsed(text, "the schema")), **options}
    elif kind == "grammar":
        description = {"type": "GrammarParser", "text": text}
    else:
        description = {
            "type": "RegexParser",
            "pattern": text if kind == "regex" else _any_of(parsed(text, kind)),
        }
    return descriptions.build(description, limits)


def _any_of(choices: Any) -> str:
    if not isinstance(choices, list) or not choices or not all(isinstance(text, str) for text in choices):
        raise UsageError(f"choice must list one string or more, not {choices!r:.80}")
    return "|".join(map(re.escape, choices))
