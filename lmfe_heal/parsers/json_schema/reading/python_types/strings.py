"""Text, bytes, URLs, and JSON held in a string."""

from __future__ import annotations

import json
import re
from collections.abc import Callable

from lmfe_heal.parsers.json_schema.format_grammars import either
from lmfe_heal.parsers.json_schema.reading.python_types import parts
from lmfe_heal.parsers.json_schema.reading.python_types.parts import Core, Json, both, matching

_SOLID = r"[^\t-\r \x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]"
TRIMMED = rf"(?:{_SOLID}(?:[\s\S]*{_SOLID})?)?"
_ASCII = r"[\x00-\x7f]*"
_FLAGS = {"a": re.ASCII, "i": re.IGNORECASE, "m": re.MULTILINE, "s": re.DOTALL, "x": re.VERBOSE}


def setting(core: Core, config: Core, name: str) -> object:
    return core.get(name, config.get(f"str_{name}"))


def _lengths(least: object, most: object) -> Json:
    return {name: size for name, size in (("minLength", least), ("maxLength", most)) if size is not None}


def text(core: Core, config: Core) -> Json:
    least, pattern = setting(core, config, "min_length"), core.get("pattern")
    written: Json = {"type": "string", **_lengths(least, setting(core, config, "max_length"))}
    if isinstance(pattern, re.Pattern):
        flags = "".join([letter for letter, flag in _FLAGS.items() if pattern.flags & flag])
        pattern = f"(?{flags}){pattern.pattern}" if flags else pattern.pattern
    if pattern is not None:
        written["pattern"] = pattern
    if (least or pattern) and setting(core, config, "strip_whitespace"):
        written = both(written, matching(TRIMMED))
    return both(written, matching(_ASCII)) if core.get("ascii_only") else written


def as_quoted(written: Json, core: Core, config: Core) -> Json:
    """A quote that was stripped might be empty."""
    return both(written, matching(TRIMMED)) if setting(core, config, "strip_whitespace") else written


def binary(core: Core, config: Core) -> Json:
    """The lengths count bytes."""
    least, most = core.get("min_length", 0), core.get("max_length")
    encoding = config.get("val_json_bytes", "utf8")
    if encoding == "hex":
        return {**matching("(?:[0-9A-Fa-f]{2})*"), **_lengths(2 * least, most and 2 * most)}
    if encoding == "base64":
        return base64(least, most)
    if most is None:
        return {"type": "string", **_lengths(least or None, None)}
    widths = {1: _ASCII, 2: r"[\x00-\u07ff]*", 3: r"[\x00-\ud7ff]*", 4: r"[\s\S]*"}
    return {"anyOf": [{**matching(chars), **_lengths(least, most // size)} for size, chars in widths.items()]}


def base64(least: int, most: int | None, digit: str = "[A-Za-z0-9_-]") -> Json:
    """The padded encoding of so many bytes."""
    forms = []
    for padding, tail in enumerate(("", f"{digit}{{2}}[AEIMQUYcgkosw048]=", f"{digit}[AQgw]==")):
        lengths = _lengths(4 * -(-(least + padding) // 3), most and 4 * ((most + padding) // 3))
        forms.append({**matching(f"(?:{digit}{{4}})*{tail}"), **lengths})
    return {"anyOf": forms}


NO_SHORTER_ONCE_NORMALISED = r"[^:]*://[^:@/\[]*(?:/+[^/.%][^/]*)*/*"
"""For URLs: pydantic drops a default port, an empty password and dot segments, and shortens IPv6."""


def no_longer_once_normalised(most: int) -> Json:
    """For URLs: pydantic adds a missing `/`, escapes `'` and spells out a lone zero of an IPv6 address."""
    with_path = matching("[^/]*//[^/?#]*/.*")
    return {**matching(r"[^'\[]*"), "anyOf": [{**with_path, "maxLength": most}, {"maxLength": most - 1}]}


_STRING = r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt])*"'
_INTEGER = "-?(?:0|[1-9][0-9]{0,63})"
_SCALARS = {
    "string": _STRING,
    "integer": _INTEGER,
    "number": rf"{_INTEGER}(?:\.[0-9]{{1,64}})?",
    "boolean": "(?:true|false)",
    "null": "null",
}
_UNDERSTOOD = {
    *("type", "anyOf", "enum", "const", "items", "properties", "required", "additionalProperties"),
    *("title", "description", "default", "examples"),
}
_ANY_DEPTH = 2
_MAX_DEPTH = 6


def embedded_json(schema: Json, resolve: Callable[[Json], Json], depth: int = 0) -> str:
    """A pattern for JSON text of a schema that has types and fields, but no other constraint."""
    schema = resolve(schema)
    if depth > _MAX_DEPTH or not _UNDERSTOOD.issuperset(schema):
        raise parts.Unenforceable(
            "constraints and recursion can't be enforced inside Json[...]; use the type itself"
        )

    def inner(part: Json | bool) -> str:
        return embedded_json(part if isinstance(part, dict) else {}, resolve, depth + 1)

    if "enum" in schema or "const" in schema:
        return either(*[_literal(value) for value in schema.get("enum") or [schema["const"]]])
    if "anyOf" in schema:
        return either(*map(inner, schema["anyOf"]))
    if "properties" in schema:
        fields = [(key, part) for key, part in schema["properties"].items() if part.get("type") != []]
        return r"\{" + ", ?".join([f"{_literal(key)}: ?{inner(part)}" for key, part in fields]) + r"\}"
    if schema.get("type") == "array":
        return _array(inner(schema["items"]))
    if schema.get("type") == "object":
        return _object(inner(schema["additionalProperties"]))
    if "type" in schema:
        return _SCALARS[schema["type"]]
    value = scalar = either(*[pattern for name, pattern in _SCALARS.items() if name != "integer"])
    for _ in range(_ANY_DEPTH):
        value = either(scalar, _array(value), _object(value))
    return value


def _literal(value: object) -> str:
    return re.sub(r"[\\^$.|?*+()\[\]{}]", r"\\\g<0>", json.dumps(value, ensure_ascii=False))


def _array(item: str) -> str:
    return rf"\[(?:{item}(?:, ?{item})*)?\]"


def _object(value: str) -> str:
    return rf"\{{(?:{_STRING}: ?{value}(?:, ?{_STRING}: ?{value})*)?\}}"
