"""Keys that constrain nothing, as the standard says of any unknown key, but were surely meant to."""

import json
from collections.abc import Collection, Iterator
from difflib import SequenceMatcher
from functools import lru_cache
from typing import Any, get_origin

from lmfe_heal.parsers.json_schema.reading.drafts import DEFAULT, QUOTE
from lmfe_heal.parsers.json_schema.reading.faults import Fault
from lmfe_heal.parsers.json_schema.reading.literals import TYPES

QUIET = frozenset(
    "$schema $id $defs definitions defs $anchor $dynamicAnchor $recursiveAnchor $vocabulary $comment "  # noqa: SIM905
    "default examples example deprecated readOnly writeOnly contentEncoding contentMediaType contentSchema "
    "discriminator xml externalDocs components propertyOrdering".split()
)
"""Annotations, whatever they hold."""

PROSE = frozenset(("title", "description", "id"))
"""Annotations if they hold a string. They are common names of fields too."""

_SET_ASIDE = ("x-", "X-", "_", "/", "#", "@")
_NUMBER, _LIST, _SCHEMA = (int, float), (list, tuple), (dict, bool)
_HOLDS: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(DEFAULT.keywords, _SCHEMA),
    **{
        name: _NUMBER for name in DEFAULT.keywords if name.startswith(("min", "max", "exclusive", "multiple"))
    },
    **dict.fromkeys(("enum", "required", "allOf", "anyOf", "oneOf", "prefixItems"), _LIST),
    **dict.fromkeys(("pattern", "format", "$ref", "$dynamicRef", "$recursiveRef", "description"), (str,)),
    **dict.fromkeys(("uniqueItems", "nullable", QUOTE), (bool,)),
    **{"type": (str, *_LIST), "items": (dict, *_LIST), "const": (str, bool, *_NUMBER)},
}
"""What each keyword takes. A key that holds something else was not meant as that keyword."""

_ELSEWHERE = {
    "minimum": "ge gte min minvalue inclusiveminimum",
    "maximum": "le lte max maxvalue inclusivemaximum",
    "exclusiveMinimum": "gt",
    "exclusiveMaximum": "lt",
    "multipleOf": "divisibleby",
    "minLength": "min minlen minsize",
    "maxLength": "max maxlen maxsize",
    "minItems": "min minlen minsize mincount",
    "maxItems": "max maxlen maxsize maxcount",
    "pattern": "regex regexp",
    "enum": "choices options values allowed allowedvalues enumvalues",
    "const": "constant",
    "items": "elements",
    "uniqueItems": "unique",
    "properties": "fields props",
    "required": "requiredproperties requiredfields",
    QUOTE: "quote",
}
"""What other libraries call a keyword."""

_ONLY_FOR = {
    **dict.fromkeys(("minimum", "maximum"), ("number", "integer")),
    **dict.fromkeys(("minLength", "maxLength", QUOTE), ("string",)),
    **dict.fromkeys(("minItems", "maxItems", "uniqueItems", "items"), ("array",)),
    "properties": ("object",),
}
_TYPE_NAMES = (*TYPES, "str", "int", "float", "bool", "list", "dict")
_DECLARING = ("properties", "patternProperties", "$ref", "allOf", "anyOf", "oneOf", "enum")
_TELLING = ("$ref", "enum", "anyOf", "oneOf", "allOf", "properties")


def _bare(name: str) -> str:
    return "".join(filter(str.isalnum, name)).lower()


_BARE = {keyword: (_bare(keyword), frozenset(_bare(keyword))) for keyword in sorted(_HOLDS)}
_RENAMED = {
    name: [keyword for keyword, others in _ELSEWHERE.items() if name in others.split()]
    for name in " ".join(_ELSEWHERE.values()).split()
}


def mistakes_in(
    schema: dict[str, Any], names: Collection[Any], *, is_root: bool
) -> Iterator[tuple[str, str]]:
    """Some of the unknown `names` of a subschema, each with what is wrong. Raises for a Python type."""
    names = [name for name in names if isinstance(name, str) and name not in DEFAULT.keywords]
    others = []
    for name in names:
        if name == "nullable" and type(schema[name]) in (bool, str):
            if schema[name] and _forbids_null(schema):
                yield name, 'only OpenAPI has nullable; pass dialect="openapi", or add "null" to the type'
        elif name.startswith(_SET_ASIDE) and not name.startswith("x-q"):
            continue
        elif name not in PROSE and (meant := _keyword_meant(schema, name)):
            yield name, f"{name!r} is no keyword, and is ignored; did you mean {meant!r}?"
        elif not name.startswith("x-"):
            others.append(name)
    if not others or schema.get("type", "object") != "object":
        return
    keywords = DEFAULT.keywords.intersection(schema)
    if not keywords.isdisjoint(_DECLARING):  # Then other keys are more likely someone's annotations.
        required = schema.get("required")
        others = [name for name in others if name in (required if isinstance(required, list) else ())]
    for name in others:
        if _holds_python_type(schema[name]):
            mend = _mend(name, '{"type": "string"}')
            reason = (
                f"a Python type can't stand in a JSON schema; pass a model or a TypedDict, or write {mend}"
            )
            raise Fault(reason, name, schema)
    for name in others:
        if is_schema(value := schema[name]) or (not keywords and value in _TYPE_NAMES):
            shown = json.dumps(value, default=repr, skipkeys=True) if isinstance(value, dict) else ""
            mend = _mend(name, shown if 0 < len(shown) < 60 else '{"type": ...}')
            yield name, f'{name!r} is ignored, as fields belong under "properties"; write {mend}'
            return
    if is_root and not keywords and QUIET.isdisjoint(schema):
        mend = _mend(others[0], '{"type": ...}')
        yield others[0], f"the schema has no keyword, and allows any JSON; for an object, write {mend}"


def _mend(name: str, subschema: str) -> str:
    return f'{{"type": "object", "properties": {{{json.dumps(name, ensure_ascii=False)}: {subschema}}}}}'


def _forbids_null(schema: dict[str, Any]) -> bool:
    if "type" in schema:
        return "null" not in schema["type"]
    is_listed = None in schema.get("enum", ()) or {"type": "null"} in schema.get("anyOf", ())
    return not is_listed and not DEFAULT.keywords.isdisjoint(schema)


def is_schema(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    kinds = value.get("type")
    if isinstance(kinds, list) and kinds:
        kinds = kinds[0]
    return kinds in _TYPE_NAMES or any(name in value for name in _TELLING)


def _holds_python_type(value: Any, depth: int = 3) -> bool:
    if isinstance(value, dict | list | tuple):
        members = value.values() if isinstance(value, dict) else value
        return depth > 0 and any(_holds_python_type(member, depth - 1) for member in members)
    return type(value) is not str and (isinstance(value, type) or get_origin(value) is not None)


def _keyword_meant(schema: dict[str, Any], name: str) -> str | None:
    value, kind = schema[name], schema.get("type")
    for keyword in _keywords_like(name[:40]):
        is_apt = keyword not in _ONLY_FOR or not isinstance(kind, str) or kind in _ONLY_FOR[keyword]
        is_field = kind is None and keyword == "properties" and is_schema(value)
        # A long word is seldom so like a keyword by chance, whatever plain value it holds.
        is_slip = len(name) > 6 and abs(len(name) - len(keyword)) < 2 and keyword != QUOTE
        is_slip = is_slip and _bare(name) not in _RENAMED and not isinstance(value, dict)
        if is_apt and not is_field and (is_slip or type(value) in _HOLDS[keyword]) and keyword != name:
            # Beside the keyword itself, a word that only resembles it is another word.
            return keyword if keyword not in schema or _bare(name) == _BARE[keyword][0] else None
    return None


@lru_cache(maxsize=1024)
def _keywords_like(name: str) -> list[str]:
    """The likeliest first."""
    bare = _bare(name)
    if bare in _RENAMED:
        return _RENAMED[bare]
    letters, scored = frozenset(bare), []
    for keyword, (word, its_letters) in _BARE.items():
        if abs(len(word) - len(bare)) <= 2 and len(letters ^ its_letters) <= 2:
            ratio = SequenceMatcher(None, bare, word).ratio()
            is_close = ratio > 0.8 or sorted(word) == sorted(bare)
            if ratio > 0.9 or (is_close and len(word) > 3 and word[0] == bare[:1]):
                scored.append((-ratio, keyword))
    return [keyword for _, keyword in sorted(scored)]
