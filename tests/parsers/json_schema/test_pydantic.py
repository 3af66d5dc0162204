"""Whatever the masks allow for a Python type validates as that type, and ordinary values can be written."""

import operator
import random
import re
from datetime import timedelta
from decimal import Decimal

import pytest
from pydantic import AfterValidator, BaseModel, TypeAdapter, ValidationError, create_model

from lmfe_heal import JsonSchemaParser, SchemaError
from lmfe_heal.parsers.public.base import recognizer_of
from tests.parsers.json_schema.pydantic_zoo import REFUSED, ZOO, Annotated, Cat, Dog, where
from tests.support.walking import BYTES, walk

WALKS = 12
COMPARISONS = {"gt": operator.gt, "ge": operator.ge, "lt": operator.lt, "le": operator.le}


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("name", ZOO)
def test_random_outputs_validate(name):
    chance, finished = random.Random(name), 0
    for options in ({}, {"undeclared_keys": True, "key_order": "declared"}):
        parser = JsonSchemaParser(ZOO[name][0], max_whitespace=0, **options)
        for _ in range(WALKS // 2):
            if (text := walk(parser, BYTES, chance, steps=300)) is not None:
                recognizer_of(parser).value(text.decode())
                finished += 1
    assert finished


@pytest.mark.parametrize("name", [name for name, (_, *values) in ZOO.items() if values])
def test_ordinary_values_match(name):
    kind, *values = ZOO[name]
    adapter = kind if isinstance(kind, TypeAdapter) else TypeAdapter(kind)
    parser = JsonSchemaParser(kind)
    for value in values:
        text = adapter.dump_json(value, by_alias=True).decode()
        assert parser.matches(text), text


@pytest.mark.parametrize("reason", REFUSED)
def test_what_cannot_be_enforced_is_refused_with_its_place(reason):
    with pytest.raises(SchemaError, match=re.escape(reason)) as caught:
        JsonSchemaParser(create_model("Outer", field=(REFUSED[reason], ...)))
    assert caught.value.pointer.startswith(("/properties/field", "/$defs/"))


def random_decimal(chance):
    return Decimal(chance.choice((0, 1, 9, 10, 99, 105, 1050, -1, -10, -105))).scaleb(-chance.randint(0, 3))


def random_duration(chance):
    parts = {unit: chance.choice((0, 0, 1, 12)) for unit in ("days", "hours", "minutes", "seconds")}
    return (
        chance.choice((1, -1)) * timedelta(**parts, weeks=chance.choice((0, 60))) / chance.choice((1, 1, 8))
    )


@pytest.mark.parametrize(("kind", "draw"), [(Decimal, random_decimal), (timedelta, random_duration)])
@pytest.mark.parametrize("name", COMPARISONS)
def test_bounds_hold_exactly_in_strings(kind, draw, name):
    chance, adapter = random.Random(name), TypeAdapter(kind)
    for bound in [kind(0), *[draw(chance) for _ in range(6)]]:
        parser = JsonSchemaParser(where(kind, **{name: bound}))
        for value in [bound, kind(0), *[draw(chance) for _ in range(30)]]:
            text = adapter.dump_json(value).decode()
            assert parser.matches(text) == COMPARISONS[name](value, bound), (text, bound)


def test_a_tag_with_a_default_must_be_written():
    assert JsonSchemaParser(Cat).matches("{}")
    assert not JsonSchemaParser(where(Cat | Dog, discriminator="kind")).matches("{}")


def test_the_users_own_validator_surfaces_as_pydantics_error():
    def odd(number):
        assert number % 2
        return number

    parser = JsonSchemaParser(Annotated[int, AfterValidator(odd)])
    assert parser.matches("2")
    with pytest.raises(ValidationError):
        recognizer_of(parser).value("2")


def test_a_model_that_is_not_fully_defined_is_refused():
    class Early(BaseModel):
        other: "Missing"  # noqa: F821

    with pytest.raises(SchemaError, match=r"Missing|not fully defined"):
        JsonSchemaParser(Early)


def test_the_models_own_schema_is_left_as_it_was():
    for kind, *_ in ZOO.values():
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            before = kind.model_json_schema()
            JsonSchemaParser(kind)
            assert kind.model_json_schema() == before
