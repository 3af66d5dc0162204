"""A `Decimal` has the digits that were written."""

import dataclasses
import random
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, ConfigDict, Field, model_validator, v1
from typing_extensions import TypedDict

from lmfe_heal import JsonSchemaParser, ToolCallParser
from lmfe_heal.generation.partial import partial_value
from lmfe_heal.parsers.public.base import recognizer_of
from tests.support.walking import BYTES, walk

NUMBERS = ["19.90", "12345678901234567.89", "0.10", "-1.50E+3", "123456789012345678901234567890"]


class Priced(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True)

    kind: Literal["priced"] = "priced"
    amount: Decimal = Field(alias="Amount")


class Weighed(BaseModel):
    kind: Literal["weighed"]
    Amount: float


class Named(BaseModel):
    kind: Literal["named"]
    Amount: str


@dataclasses.dataclass
class Plain:
    amount: Decimal | None


class Row(TypedDict):
    amounts: dict[str, list[Decimal]]


class Old(v1.BaseModel):
    amount: v1.condecimal(gt=-10_000)


@pytest.mark.parametrize(
    ("kind", "layout", "pick"),
    [
        (Decimal, "%s", lambda value: value),
        (Priced, '{"Amount": %s}', lambda value: value.amount),
        (Plain, '{"amount": %s}', lambda value: value.amount),
        (Old, '{"amount": %s}', lambda value: value.amount),
        (Row, '{"amounts": {"1.5": [19.9, "2.50", %s]}}', lambda value: value["amounts"]["1.5"][2]),
        (tuple[float, Decimal | Literal["none"]], "[19.90, %s]", lambda value: value[1]),
        (list[Weighed | Named | Priced], '[{"kind": "priced", "Amount": %s}]', lambda value: value[0].amount),
    ],
)
def test_values_and_partial_values_keep_every_digit(kind, layout, pick):
    parser = JsonSchemaParser(kind)
    for number in NUMBERS:
        text = layout % number
        unfinished = (
            text[: text.index(number) + len(number)] + " " if "[19" not in layout else text[:-1] + " "
        )
        for value in (parser.parse(text), partial_value(recognizer_of(parser), unfinished)):
            assert pick(value).as_tuple() == Decimal(number).as_tuple()


def test_other_members_of_a_union_are_still_chosen():
    assert JsonSchemaParser(Priced | Weighed).parse('{"kind": "weighed", "Amount": 1.50}').Amount == 1.5
    values = [
        JsonSchemaParser(kind).parse("1.50") for kind in (Decimal | float, Decimal | str, int | Decimal)
    ]
    assert [*map(type, values)] == [float, Decimal, Decimal]


def test_validators_see_the_exact_numbers():
    class Bill(BaseModel):
        parts: list[Annotated[Decimal, Field(max_digits=19)]]
        total: Decimal

        @model_validator(mode="after")
        def adds_up(self):
            assert sum(self.parts) == self.total
            return self

    text = '{"parts": [12345678901234567.88, 0.01], "total": 12345678901234567.89}'
    assert str(JsonSchemaParser(Bill).parse(text).total) == "12345678901234567.89"


def test_a_tool_gets_exact_arguments():
    def pay(amount: Decimal): ...

    text = '<tool_call>{"name": "pay", "arguments": {"amount": 19.90}}</tool_call>'
    assert str(ToolCallParser([pay], format="hermes").parse(text).calls[0].arguments["amount"]) == "19.90"


@pytest.mark.parametrize(
    "limits",
    [{"max_digits": 5, "decimal_places": 2}, {"max_digits": 3}, {"multiple_of": Decimal("0.3")}, {"gt": 0.1}],
    ids=str,
)
def test_whatever_the_masks_allow_validates_with_its_digits(limits):
    parser, chance = (
        JsonSchemaParser(list[Annotated[Decimal, Field(**limits)]], max_whitespace=0),
        random.Random(0),
    )
    for text in filter(None, (walk(parser, BYTES, chance, prefill=b"[1", steps=60) for _ in range(25))):
        written = text.decode()[1:-1].split(",")[0]
        assert parser.parse(text.decode())[0].as_tuple() == Decimal(written).as_tuple()
