from typing import Literal

from pydantic import BaseModel, Field

from lmfe_heal import JsonSchemaParser, RegexParser
from lmfe_heal.chat.describing import instruction_for
from lmfe_heal.parsers.public.base import recognizer_of


class Part(BaseModel):
    size: Literal["S", "é"] = Field(description="How\n    large")
    parts: list["Part"] = []


class Order(BaseModel):
    """What a customer wants."""

    first_part: Part | None = Field(description="The main one")
    count: int = Field(ge=1, title="Pieces")


def test_every_field_has_its_type_its_limits_and_its_description():
    assert instruction_for(recognizer_of(JsonSchemaParser(Order))).splitlines() == [
        "What a customer wants.",
        "Answer with JSON that has these fields:",
        "- first_part: The main one",
        "  - either (Part)",
        "  - either (null)",
        "- count (integer, minimum: 1): Pieces",
        "Where:",
        "- Part (object)",
        '  - size (string, enum: ["S", "é"]): How large',
        "  - parts (array, default: [], optional)",
        "    - each item (Part)",
    ]


def test_other_roots_and_rare_keywords():
    schema = {"type": ["array", "null"], "prefixItems": [{"description": "A year"}], "description": "Dates"}
    assert instruction_for(recognizer_of(JsonSchemaParser(schema))).endswith(
        '\n- value (array or null, prefixItems: [{"description": "A year"}]): Dates'
    )
    assert instruction_for(recognizer_of(JsonSchemaParser())).endswith("\n- value (anything)")
    assert instruction_for(recognizer_of(RegexParser(r"\d+"))).endswith("\n\\d+")


def test_a_null_default_is_not_mentioned_and_a_quote_is_explained():
    class Note(BaseModel):
        default: str | None = None
        count: int = 3
        parts: list[Part] | None = None
        mode: dict = {"default": None}

    told = instruction_for(recognizer_of(JsonSchemaParser(Note)))
    assert "default: null" not in told and "- default (optional)" in told
    assert "default: 3" in told and 'default: {"default": null}' in told
    quoted = JsonSchemaParser({"properties": {"who": {"type": "string", "x-quote": True}}})
    assert instruction_for(recognizer_of(quoted)).endswith("optional): Copy it word for word from the text.")
