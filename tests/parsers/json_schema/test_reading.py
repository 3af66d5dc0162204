"""Drafts, references and registries, and what is said about a schema that can't be used."""

import copy
import json
import pickle
import random
from pathlib import Path

import pytest
from referencing import Registry, Resource
from referencing.jsonschema import DRAFT202012

from lmfe_heal import JsonSchemaParser, LimitError, SchemaError, UsageError
from tests.support.oracle import Oracle

DRAFT_4, DRAFT_6, DRAFT_7 = (f"http://json-schema.org/draft-0{number}/schema#" for number in (4, 6, 7))
DRAFT_2019, DRAFT_2020 = (f"https://json-schema.org/draft/{name}/schema" for name in ("2019-09", "2020-12"))
SITE = "https://example.com/"
INTEGER, STRING = {"type": "integer"}, {"type": "string"}


def tree(name, anchored):
    """Text, or an object of the same; an extension of it adds integers."""
    branch = {"type": "object", "additionalProperties": {"$recursiveRef": "#"}}
    return {"$id": name, "$recursiveAnchor": anchored, "anyOf": [STRING, branch]}


def extension(outer_anchored, inner_anchored):
    return {
        "$id": SITE + "outer",
        "$recursiveAnchor": outer_anchored,
        "$defs": {"tree": tree("tree", inner_anchored)},
        "anyOf": [INTEGER, {"$ref": "tree"}],
    }


TWO_PATHS = {
    "$id": SITE + "main",
    "$defs": {
        "map": {"$id": "map", "$recursiveAnchor": True, "additionalProperties": {"$recursiveRef": "#"}}
    },
    "if": {"propertyNames": {"pattern": "^[a-m]"}},
    "then": {"$id": "anything", "$recursiveAnchor": True, "$ref": "map"},
    "else": {"$id": "integers", "$recursiveAnchor": True, "type": ["object", "integer"], "$ref": "map"},
}
CLOSED_BY_ITS_BASE = {
    "$id": SITE + "named",
    "$recursiveAnchor": True,
    "$ref": "node",
    "properties": {"name": STRING},
    "$defs": {
        "node": {
            "$id": "node",
            "$recursiveAnchor": True,
            "properties": {"child": {"$recursiveRef": "#", "unevaluatedProperties": False}},
        }
    },
}
PAIRS = {
    "$id": SITE + "longer",
    "$recursiveAnchor": True,
    "$ref": "pair",
    "items": [True, True, STRING],
    "$defs": {
        "pair": {
            "$id": "pair",
            "$recursiveAnchor": True,
            "type": "array",
            "items": [INTEGER, {"$recursiveRef": "#", "unevaluatedItems": False}],
        }
    },
}
REF_WITH_SIBLING = {"definitions": {"n": INTEGER}, "allOf": [{"$ref": "#/definitions/n", "maximum": 1}]}

CASES = {
    "both anchored": (DRAFT_2019, extension(True, True), [1, {"a": 1}, {"a": {"b": "c"}}], [{"a": None}]),
    "inner not anchored": (DRAFT_2019, extension(True, False), [1, {"a": "b"}], [{"a": 1}]),
    "outer not anchored": (DRAFT_2019, extension(False, True), [1, {"a": "b"}], [{"a": 1}]),
    "recursion with no anchor": (
        DRAFT_2019,
        {"properties": {"a": {"$recursiveRef": "#"}}, "additionalProperties": False},
        [{"a": {"a": 1}}],
        [{"a": {"b": 1}}],
    ),
    "embedded, not referred to": (
        DRAFT_2019,
        {"$id": SITE + "a", "$recursiveAnchor": True, "anyOf": [INTEGER, {"items": tree("b", False)}]},
        [[{"a": "b"}]],
        [[{"a": 1}]],
    ),
    "two paths to one reference": (DRAFT_2019, TWO_PATHS, [{"a": 0.5}, {"z": 1}], [{"z": 0.5}]),
    "unevaluated keys": (DRAFT_2019, CLOSED_BY_ITS_BASE, [{"child": {"name": "a"}}], [{"child": {"x": 1}}]),
    "unevaluated items": (DRAFT_2019, PAIRS, [[1, [2, [], "b"], "a"]], [[1, [2, [], "b", 0], "a"]]),
    "after additionalItems": (
        DRAFT_2019,
        {"allOf": [{"items": [INTEGER], "additionalItems": STRING}], "unevaluatedItems": False},
        [[1, "a", "b"]],
        [[1, 2]],
    ),
    "additionalItems alone": (
        DRAFT_2019,
        {"additionalItems": True, "unevaluatedItems": STRING},
        [["a"]],
        [[1]],
    ),
    "$anchor": (DRAFT_2019, {"$ref": "#n", "$defs": {"a": {"$anchor": "n", **INTEGER}}}, [1], ["a"]),
    "no prefixItems yet": (DRAFT_2019, {"prefixItems": [INTEGER], "maxItems": 1}, [["a"]], [[1, 2]]),
    "2019-09 metaschema": (
        DRAFT_2019,
        {"$ref": DRAFT_2019},
        [{"$defs": {"a": INTEGER}}],
        [{"$defs": {"a": {"type": 1}}}, {"minLength": -1}],
    ),
    "siblings apply": (DRAFT_2019, REF_WITH_SIBLING, [1], [2]),
    "siblings are hidden": (DRAFT_6, REF_WITH_SIBLING, [2], ["a"]),
    "no if yet": (DRAFT_6, {"if": True, "then": False, **INTEGER}, [1], ["a"]),
    "$id as an anchor": (DRAFT_6, {"items": {"$ref": "#n"}, "not": {"$id": "#n", **INTEGER}}, [[1]], [["a"]]),
    "boolean schemas": (
        DRAFT_6,
        {"items": [True, False], "dependencies": {"a": False}},
        [[1]],
        [[1, 2], {"a": 1}],
    ),
    "draft 6 metaschema": (DRAFT_6, {"$ref": DRAFT_6}, [{"minLength": 1}], [{"minLength": -1}]),
    "1.0 is an integer": (DRAFT_6, INTEGER, [1.0], [1.5]),
    "1.0 is no integer": (DRAFT_4, INTEGER, [1], [1.0]),
    "boolean exclusive bound": (DRAFT_4, {"minimum": 1, "exclusiveMinimum": True}, [1.5], [1]),
    "OpenAPI components": (
        DRAFT_2020,
        {
            "$ref": "#/components/schemas/a~1b%20c",
            "components": {"schemas": {"a/b c": {**INTEGER, "example": 1}}},
        },
        [1],
        [None],
    ),
    "keywords as keys": (
        DRAFT_7,
        {"properties": {"$ref": INTEGER, "$id": INTEGER}},
        [{"$id": 1}],
        [{"$ref": ""}],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_each_draft_has_its_own_meaning(name):
    draft, schema, valid, invalid = CASES[name]
    schema = {"$schema": draft, **schema}
    parser, oracle = JsonSchemaParser(schema, undeclared_keys=True), Oracle(schema)
    for values, expected in ((valid, True), (invalid, False)):
        for text in map(json.dumps, values):
            assert parser.matches(text) == oracle.accepts(text) == expected, text


AGE = {"$id": SITE + "age", **INTEGER}


@pytest.mark.parametrize(
    "registry",
    [
        {SITE + "age": INTEGER},
        {SITE + "age#": json.dumps(INTEGER)},
        {SITE + "age": DRAFT202012.create_resource(INTEGER)},
        {SITE + "age": int},
        {SITE + "bundle": {"$defs": {"age": AGE}}},
        Registry().with_resource(SITE + "age", Resource.opaque(INTEGER)),
        [(SITE + "age", INTEGER)],
        [AGE],
        AGE,
    ],
)
def test_a_registry_may_have_any_of_these_forms(registry):
    parser = pickle.loads(pickle.dumps(JsonSchemaParser({"$ref": SITE + "age"}, registry=registry)))
    assert parser.matches("3") and not parser.matches('"3"')


@pytest.mark.parametrize("registry", ["schemas/", 3, [INTEGER], len])
def test_other_registries_are_refused(registry):
    with pytest.raises(UsageError, match="registry"):
        JsonSchemaParser(INTEGER, registry=registry)


def test_nothing_is_opened_or_retrieved(tmp_path):
    file, asked = tmp_path / "age.json", []
    file.write_text(json.dumps(INTEGER))
    with pytest.raises(SchemaError, match="registry="):
        JsonSchemaParser({"$ref": file.as_uri()}, registry=Registry(retrieve=asked.append))
    assert not asked


def test_a_metaschema_chooses_the_vocabularies():
    def parser(*vocabularies):
        metaschema = {"$schema": DRAFT_2019, "$vocabulary": dict.fromkeys(vocabularies, True)}
        schema = {"$schema": SITE + "meta", "properties": {"a": {"minimum": 5}, "b": False}}
        return JsonSchemaParser(schema, registry={SITE + "meta": metaschema})

    applicator, validation = (
        DRAFT_2019.replace("9/schema", f"9/vocab/{name}") for name in ("applicator", "validation")
    )
    assert parser(applicator).matches('{"a": 1}') and not parser(applicator).matches('{"b": 1}')
    assert not parser(applicator, validation).matches('{"a": 1}')
    with pytest.raises(SchemaError, match="vocabulary"):
        parser(applicator, SITE + "vocab/units")


@pytest.mark.parametrize(
    ("schema", "pointer", "keyword", "words"),
    [
        ({"properties": {"a/b": {"type": "int"}}}, "/properties/a~1b/type", "type", "integer"),
        ({"properties": {"a": "string"}}, "/properties/a", "properties", "expected a schema"),
        ({"anyOf": [True, None]}, "/anyOf/1", "anyOf", "expected a schema"),
        ({"items": {"required": True}}, "/items/required", "required", "on the object"),
        ({"pattern": r"(a)\1"}, "/pattern", "pattern", "position"),
        ({"maximum": float("inf")}, "/maximum", "maximum", "finite"),
        ({"$ref": "#/$defs/a"}, "/$ref", "$ref", "leads nowhere"),
        ({"$ref": "#"}, "/$ref", "$ref", "remove it"),
        ({"$schema": "http://json-schema.org/draft-03/schema#"}, "/$schema", "$schema", "draft 4"),
        ({"type": "function", "function": {"parameters": {}}}, "/type", "type", "parameters"),
        ({"allOf": [{**INTEGER, "minimum": 2, "maximum": 1}]}, "/allOf/0", None, "no value"),
        ({"name": "add", "input_schema": INTEGER}, "/input_schema", "input_schema", "tool"),
        (False, "", None, "no value"),
        ("schema.json", "", None, "not JSON"),
        (Path("schema.json"), "", None, "no file is opened"),
        ([INTEGER], "", None, "expected a dict"),
        (object(), "", None, "pydantic"),
    ],
)
def test_an_error_says_where_and_why(schema, pointer, keyword, words):
    with pytest.raises(SchemaError, match=words) as caught:
        JsonSchemaParser(schema)
    assert (caught.value.pointer, caught.value.keyword) == (pointer, keyword)


def test_an_error_in_the_registry_names_the_document():
    with pytest.raises(SchemaError, match=f"#/minimum.*{SITE}a"):
        JsonSchemaParser({"$ref": SITE + "a"}, registry={SITE + "a": {"minimum": "1"}})


def test_endless_nesting_is_refused():
    schema = {}
    schema["items"] = schema
    with pytest.raises(LimitError):
        JsonSchemaParser(schema)


JUNK = [None, True, False, -1, 1.5, 10**5000, float("nan"), "", "#", "#/", "http://[", "\ud800", b"a", {1}]
JUNK += [
    [],
    [[]],
    [None],
    ["a"],
    [{}],
    {},
    {1: 2},
    {"a": None},
    {"a": ["b"]},
    {"$ref": "#"},
    DRAFT_4,
    DRAFT_2019,
]
KEYWORDS = [
    *("$id", "id", "$schema", "$ref", "$anchor", "$dynamicAnchor", "$dynamicRef", "$recursiveRef", "$defs"),
    *("type", "enum", "const", "format", "pattern", "multipleOf", "exclusiveMinimum", "minLength", "items"),
    *("prefixItems", "contains", "minItems", "properties", "patternProperties", "required", "dependencies"),
    *("dependentRequired", "propertyNames", "unevaluatedItems", "oneOf", "not", "if", "definitions"),
]


def objects_in(part):
    if isinstance(part, dict):
        yield part
    for member in part.values() if isinstance(part, dict) else part if isinstance(part, list) else ():
        yield from objects_in(member)


def test_a_damaged_schema_raises_nothing_but_schema_error():
    chance, refused = random.Random(0), 0
    bases = [
        {"$schema": draft, **schema} for name, (draft, schema, *_) in CASES.items() if "meta" not in name
    ]
    for _ in range(3000):
        schema = copy.deepcopy(chance.choice(bases))
        for part in chance.choices(list(objects_in(schema)), k=2):
            part[chance.choice([*KEYWORDS, *part])] = copy.deepcopy(chance.choice(JUNK))
        try:
            JsonSchemaParser(schema).matches('{"a": [1, "b"]}')
        except SchemaError:
            refused += 1
    assert 1000 < refused < 3000


def test_a_reference_from_an_older_subschema_keeps_its_draft():
    older = {
        "$schema": "http://json-schema.org/draft-04/schema#",
        "definitions": {"size": {"type": "integer"}},
        "items": {"$ref": "#/$defs/older/definitions/size"},
    }
    parser = JsonSchemaParser({"$defs": {"older": older}, "$ref": "#/$defs/older"})
    assert parser.matches("[70]") and not parser.matches("[70.0]")
