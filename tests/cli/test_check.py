import io
import json
import sys

import pytest

from lmfe_heal.cli import main
from tests.support.oracle import Oracle

PEOPLE = {
    "type": "array",
    "minItems": 1,
    "items": {
        "type": "object",
        "properties": {"name": {"type": "string"}, "born": {"type": "integer", "minimum": 1800}},
        "required": ["name", "born"],
        "additionalProperties": False,
    },
}


@pytest.fixture
def check(capsys):
    def run(schema, *arguments):
        status = main(["check", schema if isinstance(schema, str) else json.dumps(schema), *arguments])
        return status, "".join(capsys.readouterr())

    return run


def test_an_exact_schema_is_said_to_be_and_its_shortest_document_is_valid(check):
    status, out = check(PEOPLE)
    document = out.partition("A shortest document: ")[2].strip()
    assert (status, out[:16]) == (0, "Enforced exactly")
    assert Oracle(PEOPLE).fault(document.encode()) is None
    assert len(document) == len('[{"name":"","born":2e3}]')


@pytest.mark.parametrize(
    ("schema", "line"),
    [
        ({"properties": {"a/b": {"pattern": r"^\d+$"}}}, "#/properties/a~1b/pattern: strings on which"),
        ({"properties": {"a": {}}}, "#/properties: keys that the schema does not name"),
        ({"items": {"format": "email"}}, "#/items/format: only strings"),
        ({"patternProperties": {r"\w": {}}}, r"#/patternProperties/\w: strings on which"),
        (
            {"not": {"$ref": "#/$defs/set"}, "$defs": {"set": {"uniqueItems": True}}},
            "#/$defs/set/uniqueItems",
        ),
        ({"oneOf": [{"type": "integer"}, {"minimum": 2}]}, "#/oneOf/0/type: where this must fail"),
    ],
)
def test_each_narrowing_is_given_with_its_pointer(check, schema, line):
    status, out = check(schema)
    assert status == 0
    assert line in out.partition("not offered:\n")[2]


@pytest.mark.parametrize(
    "schema",
    [
        {"pattern": "^[a-z]"},
        {"uniqueItems": True, "items": {"type": "integer"}},
        {"properties": {"format": {"const": {"pattern": r"\d"}}}, "$defs": {"unused": {"format": "email"}}},
    ],
)
def test_what_is_not_narrowed_is_not_reported(check, schema):
    status, out = check(schema, "--undeclared-keys")
    assert (status, out[:16], out.count("\n")) == (0, "Enforced exactly", 2)


def test_keywords_that_do_nothing_are_pointed_out(check):
    schema = {
        "$schema": "http://json-schema.org/draft-04/schema#",
        "const": 1,
        "min_length": 2,
        "format": "isbn",
    }
    ignored = check(schema)[1].partition("These constrain nothing:")[2]
    assert all(
        part in ignored for part in ("#/const:", "did you mean 'minLength'", "'isbn' is only an annotation")
    )


def test_a_rejected_text_is_shown_with_its_place_and_what_was_allowed(check):
    status, out = check(PEOPLE, '[\n {"name": "Zoë", "born": true}]')
    assert status == 1
    assert out.splitlines()[-4:] == [
        "The text is rejected at line 2, column 26, in $[*].born:",
        '   {"name": "Zoë", "born": true}]',
        "                           ^",
        "Allowed there: '1' to '9' or whitespace.",
    ]


def test_an_unfinished_text_and_one_that_only_an_option_rejects_are_told_apart(check):
    assert "is unfinished at line 1, column 5, in $[*] (key)" in check(PEOPLE, '[{"n')[1]
    assert "The schema itself allows" in check({"properties": {"a": {}}}, '{"b": 1}')[1]
    assert "The schema itself allows" not in check(PEOPLE, "[]")[1]


def test_files_as_windows_saves_them_are_read(check, tmp_path, monkeypatch):
    (tmp_path / "people.json").write_text(json.dumps(PEOPLE), encoding="utf-8-sig")
    saved = '[{"name": "Ada",\r\n"born": 1815}]\r\n'.encode("utf-8-sig")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(saved)))
    status, out = check(str(tmp_path / "people.json"), "-")
    assert (status, out.splitlines()[-1]) == (0, "The text is accepted.")


def test_bad_input_gets_one_line_and_no_text_drives_the_terminal(check):
    status, out = check({"properties": {"age": {"type": "int"}}})
    assert (status, out.count("\n")) == (1, 1)
    assert "#/properties/age/type" in out
    assert "\x1b" not in check(PEOPLE, "[\x1b[2J")[1]
    assert "MAX_ENDING" in check({"type": "string", "minLength": 10**9})[1]
