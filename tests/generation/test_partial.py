"""Partial values, for every prefix of a document."""

import dataclasses
import datetime
import enum
import json
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, ConfigDict, Field, RootModel, TypeAdapter, field_validator
from typing_extensions import TypedDict

from lmfe_heal import JsonSchemaParser, RegexParser, ThinkingParser
from lmfe_heal.generation.partial import partial_value
from lmfe_heal.parsers.public.base import recognizer_of


class Size(enum.Enum):
    small = "small"
    smallest = "smallest"


class Cat(BaseModel):
    kind: Literal["cat"]
    name: str


class Dog(BaseModel):
    kind: Literal["dog"]
    name: str


@dataclasses.dataclass(frozen=True)
class Point:
    x: float
    y: int


class Note(TypedDict):
    on: datetime.date


class Home(BaseModel):
    model_config = ConfigDict(frozen=True)
    owner: str = Field(alias="Owner", min_length=3)
    since: datetime.datetime | None
    size: Size
    pets: list[Annotated[Cat | Dog, Field(discriminator="kind")]]
    at: Point
    notes: dict[int, Note]
    pair: tuple[bool, Size]
    tags: set[str]
    annex: "Home | None" = None

    @field_validator("owner")
    @classmethod
    def is_whole(cls, owner):
        assert owner == "Ada"
        return owner


HOME = (
    '{"Owner": "Ada", "since": "2020-01-02T03:04:05Z", "size": "smallest", '
    '"pets": [{"name": "Rex", "kind": "dog"}, {"kind": "cat", "name": "Tom"}], "at": {"x": -1.5e2, "y": 12}, '
    '"notes": {"7": {"on": "1815-12-10"}}, "pair": [true, "small"], "tags": ["a"], "annex": null}'
)


def values(schema, text):
    parser = JsonSchemaParser(schema)
    return [partial_value(recognizer_of(parser), text[:size]) for size in range(len(text) + 1)]


def changes(items):
    return [item for before, item in zip([..., *items], items, strict=False) if item != before]


def test_a_model_grows_into_its_final_value():
    nothing, *homes = values(Home, HOME)
    final = Home.model_validate_json(HOME)
    assert nothing is None and homes[-1] == final
    assert changes([home.owner for home in homes]) == [None, "", "A", "Ad", "Ada"]
    assert changes([home.since for home in homes]) == [None, final.since]
    assert changes([home.size for home in homes]) == [None, Size.smallest]
    assert changes([home.at for home in homes]) == [None, Point(None, None), Point(-150, None), final.at]
    assert changes([len(home.model_fields_set) for home in homes]) == list(range(10))


@pytest.mark.parametrize("ensure_ascii", [True, False])
def test_a_string_grows_by_whole_characters(ensure_ascii):
    text = 'a"\\u12 \\\\é🦜\n1'
    expected = [text[:size] for size in range(len(text) + 1)]
    assert changes(values(str, json.dumps(text, ensure_ascii=ensure_ascii))) == [None, *expected]


def test_plain_data_holds_back_numbers_literals_and_keys():
    assert changes(values({}, '{"a": [12, true, "b"], "cd": -0.5 }')) == [
        None,
        {},
        *({"a": items} for items in ([], [12], [12, True], [12, True, ""], [12, True, "b"])),
        {"a": [12, True, "b"], "cd": -0.5},
    ]


@pytest.mark.parametrize("schema", [list[Point], TypeAdapter(list[Point]), RootModel[list[Point]]])
def test_each_way_to_give_a_type(schema):
    value = values(schema, '[{"x": 1, "y": 2}, {"y": 3,')[-1]
    assert getattr(value, "root", value) == [Point(1, 2), Point(None, 3)]


def test_text_reasoning_and_deep_nesting():
    assert partial_value(recognizer_of(RegexParser("ab+")), "ab") == partial_value(None, "ab") == "ab"
    assert partial_value(recognizer_of(ThinkingParser(Cat)), '<think>{"name": "No') is None
    assert partial_value(recognizer_of(ThinkingParser(Cat)), '<think>Hm</think>\n{"name": "To').name == "To"
    assert partial_value(recognizer_of(JsonSchemaParser()), "[" * 5000) is None
