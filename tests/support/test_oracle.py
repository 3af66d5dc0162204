import pytest
from referencing.exceptions import Unresolvable

from tests.support.oracle import Oracle

DRAFT_7 = "http://json-schema.org/draft-07/schema#"


@pytest.mark.parametrize(
    "text",
    ['{"a": 1, "\\u0061": 2}', '"\\ud800"', '{"\\udc00": 1}', b'"\xff"', "NaN", "1e999", '"\t"', "[1,]"],
)
def test_loose_json_is_a_fault(text):
    assert Oracle(True).fault(text).startswith("not strict JSON")


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        ({"multipleOf": 0.05}, "0.15", "0.15000000000000000001"),
        ({"multipleOf": 3}, "0e-999999999", "3e-999999999"),
        ({"multipleOf": 20}, "1e300", "10"),
        ({"$schema": DRAFT_7, "multipleOf": 0.05, "items": {"$ref": "#"}}, "[[0.15]]", "[[0.16]]"),
        ({"format": "date"}, '"2024-02-29"', '"2023-02-29"'),
        ({"items": [{"type": "null"}]}, "[null, 1]", "[1]"),
        ({"minimum": 1, "exclusiveMinimum": True}, "2", "1"),
    ],
)
def test_verdicts(schema, valid, invalid):
    assert Oracle(schema).accepts(valid)
    assert not Oracle(schema).accepts(invalid)


def test_formats_can_be_annotations():
    assert Oracle({"format": "date"}, check_formats=False).accepts('"soon"')


def test_a_reference_is_never_fetched(tmp_path):
    (tmp_path / "any.json").write_text("true")
    with pytest.raises(Unresolvable):
        Oracle({"$ref": (tmp_path / "any.json").as_uri()}).fault("1")
