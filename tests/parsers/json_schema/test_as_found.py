"""Schemas as people have them: wrapped, misspelt, in OpenAPI's dialect, or as older Python types."""

import dataclasses
import json
import pickle
import typing
from decimal import Decimal
from typing import Generic, Literal, Optional, TypeVar

import pytest
import typing_extensions
from pydantic import v1

from lmfe_heal import JsonSchemaParser, Quote, SchemaError, SchemaWarning, UsageError

pytestmark = pytest.mark.filterwarnings("error::lmfe_heal.SchemaWarning")

STRING = {"type": "string"}
CITY = {
    "type": "object",
    "properties": {"city": {"$ref": "#/$defs/name"}},
    "required": ["city"],
    "$defs": {"name": STRING},
}
WRAPPER = {"name": "city", "description": "A city.", "schema": CITY, "strict": True}


@pytest.mark.parametrize(
    "wrapped",
    [
        WRAPPER,
        {"schema": CITY},
        {"json_schema": WRAPPER},
        {"type": "json_schema", "json_schema": WRAPPER},
        {"type": "json_schema", **WRAPPER},
        {"type": "json_object", "schema": CITY},
        {"format": {"type": "json_schema", "schema": CITY}},
        json.dumps({"response_format": {"type": "json_schema", "json_schema": WRAPPER}}),
    ],
)
def test_a_response_format_is_unwrapped(wrapped):
    parser = pickle.loads(pickle.dumps(JsonSchemaParser(wrapped)))
    assert parser.matches('{"city": "Oslo"}')
    assert not any(map(parser.matches, ["{}", '{"city": 1}']))


def test_a_response_format_with_no_schema():
    parser = JsonSchemaParser({"type": "json_object"})
    assert parser.matches('{"a": 1}') and not parser.matches("[]")
    for empty in ({"type": "text"}, {"type": "json_schema", "json_schema": None}):
        with pytest.raises(SchemaError, match="holds no schema"):
            JsonSchemaParser(empty)
    with pytest.raises(SchemaError, match="holds no schema"):
        JsonSchemaParser({"type": "json_schema", "json_schema": {"name": "city", "strict": True}})


@pytest.mark.parametrize(
    ("schema", "pointer", "words"),
    [
        ({"properties": {"a": STRING}, "requird": ["a"]}, "/requird", "'required'"),
        ({"items": {**STRING, "maxLenght": 3}}, "/items/maxLenght", "'maxLength'"),
        ({"tpye": "string"}, "/tpye", "'type'"),
        ({"type": "array", "min_items": 1}, "/min_items", "'minItems'"),
        ({"any_of": [STRING]}, "/any_of", "'anyOf'"),
        ({"type": "integer", "ge": 1}, "/ge", "'minimum'"),
        ({**STRING, "max": 1}, "/max", "'maxLength'"),
        ({**STRING, "regex": "a"}, "/regex", "'pattern'"),
        ({**STRING, "choices": ["a"]}, "/choices", "'enum'"),
        ({**STRING, "x-qoute": True}, "/x-qoute", "'x-quote'"),
        ({**STRING, "nullable": True}, "/nullable", 'dialect="openapi"'),
        ({"$ref": "#/$defs/a", "$defs": {"a": {"enmu": [1]}}}, "/$defs/a/enmu", "'enum'"),
        ({"name": STRING, "age": STRING}, "/name", '"properties": {"name": {"type": "string"}}'),
        ({"type": "object", "title": STRING}, "/title", '"properties"'),
        ({"customer": STRING, "items": {"type": "array"}}, "/customer", '"properties"'),
        ({"properties": {"a": STRING}, "b": STRING, "required": ["b"]}, "/b", '"properties"'),
        ({"requird": "a"}, "/requird", "'required'"),
        ({"items": {"name": "string"}}, "/items/name", '"properties"'),
        ({"name": "Ada", "born": 1815}, "/name", "allows any JSON"),
    ],
)
def test_a_likely_mistake_is_warned_of_at_the_users_line(schema, pointer, words):
    with pytest.warns(SchemaWarning) as caught:
        JsonSchemaParser(schema)
    (warning,) = caught
    assert warning.filename == __file__
    message = pickle.loads(pickle.dumps(warning.message))
    assert message.pointer == pointer and f"#{pointer}:" in str(message) and words in str(message)


@pytest.mark.parametrize(
    "schema",
    [
        {},
        {"title": "Anything", "description": "Any value.", "default": {"requird": []}},
        {**STRING, "x-maxLength": 3, "x-quota": 5, "deprecated": True, "example": "a", "readonly": True},
        {"properties": {"requird": STRING, "nullable": STRING}, "discriminator": {"propertyName": "a"}},
        {"type": ["string", "null"], "nullable": True},
        {**STRING, "nullable": False, "note": "a", "form": "b", "options": {"hidden": True}},
        {"properties": {"a": {"$ref": "#/name"}}, "name": STRING},
    ],
)
def test_annotations_stay_quiet(schema, recwarn):
    JsonSchemaParser(schema)
    assert not recwarn.list


@pytest.mark.parametrize(
    "fields", [{"name": str}, {"name": list[int]}, {"name": [str]}, {"name": int | None}]
)
def test_python_types_in_a_dict_are_refused(fields):
    with pytest.raises(SchemaError, match="TypedDict") as caught:
        JsonSchemaParser(fields)
    assert caught.value.pointer == "/name"


def test_openapi_honours_nullable():
    fields = {
        "plain": STRING,
        "text": {**STRING, "nullable": True, "maxLength": 1},
        "listed": {**STRING, "enum": ["a"], "nullable": True},
        "linked": {"allOf": [{"$ref": "#/components/schemas/Text"}], "nullable": True},
        "inner": {"$ref": "#/components/schemas/Maybe"},
    }
    components = {"schemas": {"Text": STRING, "Maybe": {**STRING, "nullable": True}}}
    parser = JsonSchemaParser({"properties": fields, "components": components}, dialect="openapi")
    parser = pickle.loads(pickle.dumps(parser))
    for key in fields:
        verdicts = [parser.matches(json.dumps({key: value})) for value in (None, "a", 1)]
        assert verdicts == [key != "plain", True, False]
    assert not parser.matches('{"text": "ab"}')
    with pytest.raises(UsageError, match="dialect"):
        JsonSchemaParser({}, dialect="swagger")


def test_openapi_reads_geminis_spelling():
    rooms = {
        "type": "ARRAY",
        "min_items": "1",
        "items": {"type": "INTEGER", "enum": ["101"]},
        "pattern": None,
    }
    schema = {
        "type": "OBJECT",
        "properties": {"rooms": rooms, "note": {"any_of": [{"type": "STRING"}]}},
        "property_ordering": ["note", "rooms"],
    }
    parser = JsonSchemaParser(schema, dialect="openapi", key_order="declared")
    assert parser.matches('{"note": "a", "rooms": [101]}')
    assert not any(map(parser.matches, ['{"rooms": []}', '{"note": 1}', '{"rooms": [101], "note": "a"}']))
    with pytest.raises(SchemaError, match='dialect="openapi"'):
        JsonSchemaParser(schema)


class Line(v1.BaseModel):
    code: str = v1.Field(regex="[A-Z]", max_length=3, alias="Code")
    price: v1.condecimal(gt=0) = Decimal(1)
    counts: dict[int, v1.PositiveInt] = {}
    tags: v1.conlist(Literal["a", "b"], min_items=1, unique_items=True) = ["a"]
    link: v1.HttpUrl | None = None
    parts: list["Line"] = []

    @v1.validator("code")
    def lower(cls, code):
        return code.lower()


class Lines(v1.BaseModel):
    __root__: list[Line]


def test_a_v1_model_keeps_its_constraints_and_its_validators():
    good = {"Code": "Ab", "counts": {"1": 2}, "tags": ["b"], "link": None, "parts": [{"Code": "C"}]}
    parser = pickle.loads(pickle.dumps(JsonSchemaParser(Line)))
    value = parser.parse(json.dumps(good))
    assert value == Line.parse_obj(good) and type(value.parts[0]) is Line and value.code == "ab"
    wrong = [{"Code": "aB"}, {"Code": "Abcd"}, {"price": 0}, {"counts": {"a": 1}}, {"counts": {"1": 0}}]
    for change in [*wrong, {"tags": []}, {"tags": ["a", "a"]}, {"link": "no"}, {"parts": [{}]}]:
        with pytest.raises(v1.ValidationError):
            Line.parse_obj(good | change)
        assert not parser.matches(json.dumps(good | change))
    assert JsonSchemaParser(list[Line]).parse(json.dumps([good])) == [value]
    assert JsonSchemaParser(Lines).parse(json.dumps([good])) == Lines(__root__=[value])


def test_a_v1_model_holds_a_quote_or_is_refused():
    parser = JsonSchemaParser(v1.create_model("Plain", name=(Quote, ...)), source="Ada")
    assert parser.matches('{"name": "Ada"}') and not parser.matches('{"name": "Eve"}')
    with pytest.raises(SchemaError, match="drops the Quote"):
        JsonSchemaParser(v1.create_model("Short", name=(Quote, v1.Field(max_length=3))))


class Named(typing.TypedDict):
    name: str


class Tree(Named, total=False):
    children: list["Tree"]
    size: typing_extensions.Required[int]


@dataclasses.dataclass
class Garden:
    tree: Optional[Tree]  # noqa: UP045
    area: int = 1


T = TypeVar("T")


class Box(typing_extensions.TypedDict, Generic[T]):
    item: T


def test_a_typed_dict_from_typing_works_wherever_it_stands():
    tree = {"name": "oak", "size": 1, "children": [{"name": "twig", "size": 0}]}
    for kind, data, value in [
        (Tree, tree, tree),
        (dict[str, list[Tree]], {"a": [tree]}, {"a": [tree]}),
        (Garden, {"tree": tree}, Garden(tree)),
        (Box[Tree], {"item": tree}, {"item": tree}),
    ]:
        parser, text = JsonSchemaParser(kind), json.dumps(data)
        assert parser.parse(text) == value
        assert not parser.matches(text.replace('"name": "twig", ', ""))
        assert not parser.matches(text.replace(', "size": 0', ""))
