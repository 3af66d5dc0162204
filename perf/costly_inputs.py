"""Schemas and patterns that are large, or built to be costly, each with a text to feed it."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any, NamedTuple

from lmfe_heal import (
    CharacterLevelParser,
    JsonSchemaParser,
    RegexParser,
    RepeatParser,
    StringParser,
    UnionParser,
)


class Input(NamedTuple):
    parser: Callable[[], CharacterLevelParser]
    text: str
    """A whole output if there is one of a fair size, and else the start of one."""


def _schema(schema: Any, text: Any, **options: Any) -> Input:
    return Input(lambda: JsonSchemaParser(schema, **options), text if type(text) is str else json.dumps(text))


def _pattern(pattern: str, text: str) -> Input:
    return Input(lambda: RegexParser(pattern), text)


def _nested(wrap: Callable[[Any], Any], depth: int, innermost: Any) -> Any:
    for _ in range(depth):
        innermost = wrap(innermost)
    return innermost


def _chain(link: Callable[[Any], Any], length: int, last: Any) -> dict[str, Any]:
    definitions = {f"d{i}": link({"$ref": f"#/$defs/d{i + 1}"}) for i in range(length)}
    return {"$defs": {**definitions, f"d{length}": last}, "$ref": "#/$defs/d0"}


def _object(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _set_of(items: Any, **more: Any) -> dict[str, Any]:
    return {"type": "array", "uniqueItems": True, "items": items, **more}


def _pigeons(holes: int) -> dict[str, Any]:
    """One more pigeon than there are holes: no search refutes that quickly."""
    seats = [[f"p{pigeon}h{hole}" for hole in range(holes)] for pigeon in range(holes + 1)]
    placed = [{"anyOf": [{"required": [seat]} for seat in own]} for own in seats]
    apart = [
        {"not": {"required": [first[hole], second[hole]]}}
        for index, first in enumerate(seats)
        for second in seats[:index]
        for hole in range(holes)
    ]
    return {"type": "object", "allOf": placed + apart}


def _dynamic_doubling(levels: int) -> dict[str, Any]:
    """Each level binds an anchor in one of two ways, so the last is read once for each combination."""
    definitions: dict[str, Any] = {}
    for level in range(levels):
        for side in "ab":
            definitions[f"{side}{level}"] = {
                "$id": f"{side}{level}",
                "$defs": {"bound": {"$dynamicAnchor": f"x{level}"}},
                "anyOf": [{"$ref": f"{way}{level + 1}"} for way in "ab"],
                "items": {"$dynamicRef": f"#x{level}"},
            }
    definitions.update({f"{side}{levels}": {"$id": f"{side}{levels}"} for side in "ab"})
    return {"$id": "urn:example/root", "$defs": definitions, "$ref": "a0"}


_INTEGER, _STRING = {"type": "integer"}, {"type": "string"}
_PRIMES = [n for n in range(2, 300) if all(n % factor for factor in range(2, n))][:60]


def ordinary() -> dict[str, Input]:
    """These must work."""
    keys = [f"key{i}" for i in range(5000)]
    record, filled = _object(dict.fromkeys(keys, _INTEGER)), dict.fromkeys(keys, 1)
    optional = {"type": "object", "properties": dict.fromkeys(keys, _INTEGER)}
    words = [f"w{i * 7919}" for i in range(50_000)]
    pairs = [{"oneOf": [{"required": [f"a{i}"]}, {"required": [f"b{i}"]}]} for i in range(60)]
    conditions = [
        {"if": _object({f"a{i}": {"const": True}}), "then": _object({f"b{i}": _STRING})} for i in range(60)
    ]
    variants = [_object({"kind": {"const": f"k{i}"}, f"x{i}": _INTEGER}) for i in range(1000)]
    return {
        "enum of 50,000 strings": _schema({"enum": words}, '"w7919"'),
        "enum of 50,000 accented strings": _schema({"enum": [f"é{word}" for word in words]}, '"éw7919"'),
        "enum of 50,000 integers": _schema({"enum": list(range(0, 150_000, 3))}, "2997"),
        "enum of 50,000 decimals": _schema({"enum": [i / 100 for i in range(50_000)]}, "29.97"),
        "enum of 1,000 objects": _schema({"enum": [{"id": i} for i in range(1000)]}, {"id": 77}),
        "set from an enum of 50,000": _schema(_set_of({"enum": words}), words[:20]),
        "oneOf 5,000 titled strings": _schema({"oneOf": [{"const": k, "title": k} for k in keys]}, '"key7"'),
        "oneOf 2,000 integers": _schema({"oneOf": [{"const": i} for i in range(2000)]}, "77"),
        "oneOf 1,000 tagged objects": _schema({"oneOf": variants}, {"x5": 3, "kind": "k5"}),
        "60 oneOf under one allOf": _schema({"allOf": pairs}, {f"a{i}": 1 for i in range(60)}),
        "60 conditions": _schema({"allOf": conditions}, {"a1": True, "b1": "x", "a2": False}),
        "5,000 required keys": _schema(record, filled),
        "5,000 required keys, undeclared": _schema({"required": keys}, filled),
        "5,000 required keys, in order": _schema(record, filled, key_order="declared"),
        "5,000 optional keys, in order": _schema(optional, {"key7": 1, "key4000": 1}, key_order="declared"),
        "5,000 keys, all asked for": _schema(optional, filled, require_all_keys=True),
        "5,000 definitions": _schema(_chain(lambda ref: {"properties": {"a": ref}}, 5000, {}), {"a": {}}),
        "100 required levels": _schema(
            _nested(lambda inner: _object({"a": inner}), 100, {}), '{"a":' * 100 + "1" + "}" * 100
        ),
        "set of 500 integers": _schema(_set_of(_INTEGER), [i * 37 for i in range(500)]),
        "set of 200 objects": _schema(
            _set_of(_object({"a": _INTEGER, "b": _STRING})), [{"a": i % 3, "b": f"x{i}"} for i in range(200)]
        ),
        "key of 30,000 characters": _schema({}, {"word " * 6000: 1}),
        "multipleOf 1e-300": _schema({"multipleOf": 1e-300}, "1.5"),
        "9,000 open brackets": _schema({}, "[" * 9000 + "]" * 9000),
        "9,000 open brackets, recursive": _schema({"items": {"$ref": "#"}}, "[" * 9000 + "]" * 9000),
        "pattern of 5,000 words": _pattern("|".join(keys), "key4999"),
        "union of 5,000 strings": Input(lambda: UnionParser([StringParser(k) for k in keys]), "key4999"),
    }


def hostile() -> dict[str, Input]:
    """These may be refused."""
    billion = 10**9

    def all_of(one_of: Callable[[int], list[Any]], **more: Any) -> dict[str, Any]:
        return {"allOf": [{"oneOf": one_of(i)} for i in range(60)], **more}

    return {
        "20,000 nested arrays": _schema(_nested(lambda inner: {"items": inner}, 20_000, {}), "[[]]"),
        "20,000 nested arrays, as text": _schema('{"items":' * 20_000 + "{}" + "}" * 20_000, "[[]]"),
        "20,000 nested arrays in a const": _schema({"const": _nested(lambda x: [x], 20_000, 1)}, "[["),
        "5,000 nested not": _schema(_nested(lambda inner: {"not": inner}, 5000, {}), "1"),
        "5,000 not, by reference": _schema(_chain(lambda ref: {"not": ref}, 5000, {}), "1"),
        "$ref to itself": _schema({"$ref": "#"}, "1"),
        "keys that double 60 times": _schema(
            _chain(lambda ref: _object({"a": ref, "b": dict(ref)}), 60, {}), '{"a":{"a":{'
        ),
        "allOf that doubles 60 times": _schema(_chain(lambda ref: {"allOf": [ref, dict(ref)]}, 60, {}), "1"),
        "oneOf that doubles 60 times": _schema(
            _chain(lambda ref: {"oneOf": [{"items": ref}, {"contains": ref}]}, 60, _STRING), "[[[["
        ),
        "dynamic references that double": _schema(_dynamic_doubling(60), "[1]"),
        "const that doubles 60 times": _schema({"const": _nested(lambda x: [x, x], 60, 1)}, "[["),
        "60 oneOf of multiples": _schema(
            all_of(lambda i: [{"multipleOf": _PRIMES[i]}, {"maximum": i}], type="number"), "-1"
        ),
        "60 oneOf of patterns": _schema(
            all_of(lambda i: [{"pattern": f"a{i}x"}, {"pattern": f"b{i}y"}], type="string"), '"a0xa1x'
        ),
        "60 oneOf of items": _schema(
            all_of(lambda i: [{"contains": {"const": i}}, {"contains": {"const": -i - 1}}]), list(range(60))
        ),
        "60 oneOf of objects": _schema(
            all_of(lambda i: [_object({f"{side}{i}": _INTEGER}) for side in "ab"]), '{"a0":1,"b1":2,"a2":'
        ),
        "enum of 50,000 objects": _schema({"enum": [{"id": i} for i in range(50_000)]}, {"id": 77}),
        "pigeonhole of 12": _schema(_pigeons(12), "{"),
        "1,000 key patterns": _schema(
            {"patternProperties": {f"a{i}b": {"minimum": i} for i in range(1000)}}, {"a7b": 7}
        ),
        "minLength 10^9": _schema({"type": "string", "minLength": billion}, '"abc'),
        "minLength 10^9 with a pattern": _schema({"pattern": "^(ab|cde)+$", "minLength": billion}, '"abc'),
        "minItems 10^9": _schema({"type": "array", "minItems": billion}, "[1,2"),
        "minProperties 10^9": _schema({"type": "object", "minProperties": billion}, '{"a":1,'),
        "minContains 10^9": _schema({"type": "array", "contains": _INTEGER, "minContains": billion}, "[1,"),
        "set of 10^9": _schema(_set_of({}, minItems=billion), "[1,2"),
        "set of arrays of 10^9": _schema(_set_of({"type": "array", "minItems": billion}, minItems=2), "[[1,"),
        "set of objects of 10^9": _schema(
            _set_of({"type": "object", "minProperties": billion}, minItems=2), '[{"a":'
        ),
        "set of strings of 10^9": _schema(_set_of({"type": "string", "minLength": billion}), '["ab'),
        "nested counted repeats": _pattern("(((a{1,1000}){1,1000}){1,1000}b){1000}", "a" * 500),
        "nested counted choices": _pattern("((.{1,100}x?){1,100}y?){1,100}z", "axy" * 100),
        "nested counted combinators": Input(
            lambda: _nested(
                lambda inner: RepeatParser(inner, min_count=50, max_count=100), 8, RegexParser("a+")
            ),
            "a" * 500,
        ),
        "20,000 optional letters": _pattern("a?" * 20_000, "a" * 500),
        "a letter 1,000 from the end": _pattern(".*a.{1000}", "a b aa" * 50),
        "9,000 open groups": _pattern("(" * 9000, ""),
    }
