"""Each keyword by example. `jsonschema` checks the examples too."""

import pytest

from lmfe_heal import JsonSchemaParser, SchemaError
from tests.parsers.json_schema.examples import next_characters
from tests.support.oracle import Oracle

INTEGER, STRING = {"type": "integer"}, {"type": "string"}
LIST = {"type": ["object", "null"], "properties": {"next": {"$ref": "#"}}, "required": ["next"]}

# A schema, outputs that it allows, and outputs that it does not.
EXAMPLES = [
    (True, ['{"a": [1, null, "b"]}', "-0.5e+3"], ["", "[1,]", "{'a': 1}", "01", "NaN", "1e999", "[1] 2"]),
    ({"type": ["boolean", "null"]}, ["true", "null"], ["0", '"true"']),
    ({"const": {"a": [1], "b": 2}}, ['{"b": 2, "a": [1.0]}'], ['{"a": [true], "b": 2}', '{"a": [1]}']),
    ({"enum": ["a", "abc", 1], "minLength": 2}, ['"abc"', "1"], ['"a"']),
    ({"enum": ["é\n"]}, ['"é\\n"', '"\\u00E9\\u000a"'], ['"é\n"']),
    (STRING, ['"\\ud83e\\udd8a"', '"\\/"'], ['"\\ud83e"', '"\\udd8a"', '"\t"', '"\\x41"']),
    ({"maxLength": 1}, ['"🦊"', '"\\ud83e\\udd8a"', "12"], ['"e\u0301"']),
    ({"pattern": "b+c", "maxLength": 3}, ['"abc"', '"\\u0062c"'], ['"ac"', '"abcd"']),
    ({"format": "date"}, ['"2024-02-29"'], ['"2023-02-29"']),
    ({"format": "shoe-size", **STRING}, ['"anything"'], ["42"]),
    ({"prefixItems": [INTEGER], "items": STRING}, ["[]", '[1, "a"]'], ['["a"]', "[1, 2]"]),
    ({"minItems": 1, "maxItems": 2}, ["[0]", "[0, 0]"], ["[]", "[0, 0, 0]"]),
    ({"contains": INTEGER, "minContains": 2, "maxContains": 2}, ['[1, "a", 2]'], ["[1]", "[1, 2, 3]"]),
    (
        {"uniqueItems": True},
        ["[1, true]", "[[1], [1, 1]]"],
        ["[1, 1.0]", '["a", "\\u0061"]', '[{"a": 1, "b": 2}, {"b": 2, "a": 1}]'],
    ),
    ({"anyOf": [{"prefixItems": [INTEGER]}, True], "unevaluatedItems": STRING}, ['[1, "a"]'], ["[null]"]),
    ({"type": "object"}, ['{"a": 1, "ab": 2}'], ['{"a": 1, "a": 2}', '{"a": 1, "\\u0061": 2}']),
    (
        {"properties": {"a": INTEGER}, "required": ["b"]},
        ['{"b": 0, "a": 1}'],
        ['{"a": 1}', '{"a": "", "b": 0}'],
    ),
    (
        {"patternProperties": {"^a": INTEGER, "b$": {"minimum": 5}}, "additionalProperties": False},
        ['{"ab": 5, "b": "x"}'],
        ['{"ab": 4}', '{"c": 1}'],
    ),
    ({"propertyNames": {"maxLength": 1}, "minProperties": 1}, ['{"a": 1}'], ['{"ab": 1}', "{}"]),
    ({"maxProperties": 1}, ['{"a": 1}'], ['{"a": 1, "b": 2}']),
    ({"dependentRequired": {"a": ["b"]}}, ['{"b": 1}', '{"a": 1, "b": 1}'], ['{"a": 1}']),
    ({"dependentSchemas": {"a": {"properties": {"b": INTEGER}}}}, ['{"b": ""}'], ['{"b": "", "a": 1}']),
    (
        {
            "if": {"required": ["a"]},
            "then": {"properties": {"a": True, "b": True}},
            "unevaluatedProperties": False,
        },
        ['{"b": 1, "a": 1}', "{}"],
        ['{"b": 1}'],
    ),
    ({"allOf": [{"minimum": 1}, {"maximum": 2}], **INTEGER}, ["2"], ["0", "3", "1.5"]),
    ({"oneOf": [{"multipleOf": 2}, {"multipleOf": 3}]}, ["4", "9"], ["6", "5", "null"]),
    ({"not": {"items": INTEGER}}, ['[1, "a"]'], ["[1]", "[]", "1"]),
    ({"if": STRING, "then": {"minLength": 1}, "else": INTEGER}, ['"a"', "1"], ['""', "null"]),
    (LIST, ['{"next": {"next": null}}'], ['{"next": {}}']),
]


@pytest.mark.parametrize(("schema", "valid", "invalid"), EXAMPLES)
def test_keyword(schema, valid, invalid):
    parser, oracle = JsonSchemaParser(schema, undeclared_keys=True), Oracle(schema)
    for texts, expected in ((valid, True), (invalid, False)):
        for text in texts:
            assert parser.matches(text) == oracle.accepts(text) == expected, text


@pytest.mark.parametrize(
    ("schema", "written", "characters"),
    [
        ({"items": {"enum": ["red", "blue"]}, "uniqueItems": True}, '["red", "', "b"),
        ({"items": {"type": "boolean"}, "uniqueItems": True}, "[true, false", "]"),
        ({"properties": {"a": False, "b": True}}, '{"', "b"),
        ({"properties": {"a": {**STRING, "minLength": 2, "maxLength": 1}}}, "{", "}"),
        ({"properties": {"a": True, "b": True}, "required": ["b"], "maxProperties": 1}, '{"', "b"),
        (
            {"properties": {"a": True, "b": True}, "dependentRequired": {"a": ["b"]}, "maxProperties": 1},
            '{"',
            "b",
        ),
        ({"properties": {"a": True}}, '{"a": null', "}"),
        ({"contains": {"const": None}, "maxItems": 2}, "[1, ", "n"),
        ({"enum": [404, 500]}, "", "45"),
        ({**INTEGER, "minimum": 1}, "", "123456789"),
        ({"pattern": "^(?:ab|cde)$", "maxLength": 2}, '"', "\\a"),
        ({"format": "date"}, '"2023-02-2', "012345678\\"),
        ({"type": "boolean", "not": {"const": True}}, "", "f"),
    ],
)
def test_a_choice_that_leads_nowhere_is_masked_at_its_first_byte(schema, written, characters):
    assert next_characters(JsonSchemaParser(schema), written) == characters


@pytest.mark.parametrize(
    "schema",
    [
        {**LIST, "type": "object"},
        {"type": "array", "items": {"type": "boolean"}, "uniqueItems": True, "minItems": 3},
        {**INTEGER, "exclusiveMinimum": 1, "exclusiveMaximum": 2},
        {**STRING, "pattern": "^(?:aa)+$", "minLength": 3, "maxLength": 3},
        {"oneOf": [INTEGER, INTEGER]},
        {"type": "object", "required": ["ab"], "propertyNames": {"maxLength": 1}},
    ],
)
def test_a_schema_that_nothing_satisfies_is_refused(schema):
    with pytest.raises(SchemaError, match="no value"):
        JsonSchemaParser(schema)


@pytest.mark.parametrize(
    ("schema", "text"),
    [
        (True, "1 "),
        (True, "[" + " " * 97 + "]"),
        (True, "1" * 65),
        (True, "1e00001"),
        ({"enum": ["a"]}, '"\\u0061"'),
        ({"properties": {"a": True}, "additionalProperties": False}, '{"\\u0061": 1}'),
        (INTEGER, "10e-1"),
        (INTEGER, "1.5e1"),
        ({"not": INTEGER}, "0.1234567890123456"),
        ({"pattern": r"^\d$"}, '"٣"'),
        ({"not": {"pattern": r"^\W$"}}, '"é"'),
    ],
)
def test_the_documented_narrowings(schema, text):
    assert not JsonSchemaParser(schema).matches(text)
    assert Oracle(schema).accepts(text)
