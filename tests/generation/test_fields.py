"""`Result.fields`, with models whose every probability is known."""

import dataclasses
import pickle
import re
from typing import Literal

import pydantic.v1
import pytest
import torch
from pydantic import BaseModel, Field, RootModel

from integrations.conformance_evidence import PAYMENT, Branching, Payment
from integrations.plain_engine import plain
from integrations.predictors import Noisy, Scripted
from lmfe_heal import GenerationError, JsonSchemaParser, Quote, ThinkingParser, UsageError
from lmfe_heal.generation import odds
from lmfe_heal.generation.wrapper import engine_of

OPENING = {"Go:\n": {'{"': 1}, '{"': {"a": 1}, '{"a': {'":': 1}, '"b': {'":': 1}, '"b":': {" null": 1}}
OPENING |= {'"b": null': {"}": 1}, ",": {' "': 1}, ', "': {"b": 1}, '","': {"b": 1}}
TEXT, NUMBER = {"type": "string"}, {"type": ["integer", "null"]}

# The schema of `a`, what the model thinks, and then its value, probability and removed probability.
CASES = {
    "a rival in a string": (
        TEXT,
        {'"a":': {' "': 1}, ': "': {"cat": 0.7, "dog": 0.3}, "cat": {'"}': 0.8, "s": 0.2}},
        ("cat", 0.7 * 0.8, 0),
    ),
    "ways to open and close a string": (
        TEXT,
        {
            '{"a': {'":': 0.6, '":"': 0.4},
            '"a":': {' "': 0.4, '"': 0.3, "\n": 0.2, " ": 0.1},
            ': "': {"cat": 1},
            "cat": {'","': 0.3, '"}': 0.25, '"': 0.25, '",': 0.2},
        },
        ("cat", 1, 0),
    ),
    "a token that ends the text and closes it": (
        TEXT,
        {'"a":': {' "': 1}, ': "': {"cat": 1}, "cat": {".": 0.5, '.",': 0.3, "!": 0.2}, ".": {'"}': 1}},
        ("cat.", 0.8, 0),
    ),
    "whitespace before a word": (
        {"type": "boolean"},
        {
            '"a":': {" ": 0.5, " true": 0.3, " false": 0.2},
            ": ": {"true": 0.6, "false": 0.4},
            "true": {"}": 1},
        },
        (True, 0.6, 0),
    ),
    "whitespace that was not taken": (
        {"type": "boolean"},
        {'"a":': {" ": 0.3, " true": 0.42, " false": 0.28}, "true": {"}": 1}},
        (True, 0.6, 0),
    ),
    "ways to end a number": (
        NUMBER,
        {'"a":': {" ": 1}, ": ": {"7": 1}, "7": {"}": 0.3, ",": 0.25, "\n": 0.25, "0": 0.2}},
        (7, 0.8, 0),
    ),
    "a number against null": (
        NUMBER,
        {'"a":': {" ": 0.6, " null": 0.4}, ": ": {"7": 1}, "7": {"}": 1}},
        (7, 0.6, 0),
    ),
    "null against a number": (NUMBER, {'"a":': {" ": 0.4, " null": 0.6}, "null": {"}": 1}}, (None, 0.6, 0)),
    "a string where a number must be": (
        NUMBER,
        {'"a":': {" ": 0.1, ' "': 0.9}, ": ": {"7": 1}, "7": {"}": 1}},
        (7, 1, 0.9),
    ),
    "a decimal comma that ended the number": (
        NUMBER,
        {'"a":': {" ": 1}, ": ": {"7": 1}, "7": {",": 1}, "7,": {"5": 0.9, ' "': 0.1}},
        (7, 1, 0.9),
    ),
    "an empty list": (
        {"type": "array"},
        {'"a":': {" [": 0.5, " []": 0.2, ' ["': 0.3}, "[": {" ]": 0.5, "]": 0.3, "1": 0.2}, "]": {"}": 1}},
        ([], 0.5 * 0.8 + 0.2, 0),
    ),
    "forced text": (
        {"enum": ["catalogue of errors", "dog"]},
        {'"a":': {' "': 1}, ': "': {"cat": 0.3, "dog": 0.2, "fish": 0.5}, "errors": {'"}': 1}},
        ("catalogue of errors", 0.6, 0.5),
    ),
}


def numbers(field):
    return pytest.approx((field.probability, field.removed_probability), abs=1e-4)


@pytest.mark.parametrize("name", CASES)
def test_only_the_choice_of_the_value_counts(smollm2, name):
    kind, thoughts, (value, *expected) = CASES[name]
    schema = {"properties": {"a": kind, "b": {"type": "null"}}, "required": ["a"]}
    result = plain(smollm2, Branching(smollm2, OPENING | thoughts)).generate(
        "Go:\n", schema, confidence=True, heal=0
    )
    assert result.value["a"] == value
    assert numbers(result.fields["/a"]) == tuple(expected)


def test_forbidden_whitespace_and_a_forbidden_order_of_keys_do_not_count(smollm2):
    thoughts = {
        '{"': {"b": 0.9, "a": 0.1},
        '"a":': {' "': 0.99, '"': 0.01},
        '"a":"': {"cat": 1},
        "cat": {'"}': 0.9, '","': 0.1},
        '"b":': {" null": 0.9, "null": 0.1},
        "null": {"}": 1},
    }
    schema = {"properties": {"a": TEXT, "b": NUMBER}, "required": ["a", "b"]}
    parser = JsonSchemaParser(schema, key_order="declared", max_whitespace=0)
    model = plain(smollm2, Branching(smollm2, OPENING | thoughts))
    result = model.generate("Go:\n", parser, confidence=True, heal=0, skip_forced=False)
    assert result.text == '{"a":"cat","b":null}'
    assert [numbers(field) for field in result.fields.values()] == [(1, 0), (1, 0)]


def test_a_decimal_comma_that_was_masked_is_told(smollm2):
    schema = {"properties": {"amount": {"type": "number"}}, "required": ["amount"]}
    for after_comma, amount in [({"3": 0.06, "}": 0.04}, 43), ({"3": 0.04, "}": 0.06}, 4)]:
        model = plain(smollm2, Branching(smollm2, PAYMENT | {" 4": {",": 0.9} | after_comma}))
        result = model.generate("Paid:\n", schema, confidence=True, heal=0)
        assert result.value == {"amount": amount}
        assert numbers(result.fields["/amount"]) == (0.8 * 0.6, 0.9)


def test_the_prompts_own_text_is_given(smollm2):
    thoughts = {' "': {"dog": 0.9, "cat": 0.06, "car": 0.04}, "cat": {'"]': 1}}
    result = plain(smollm2, Branching(smollm2, thoughts)).generate('["x", "ca', list[str], confidence=True)
    assert result.value == ["x", "cat"]
    assert [numbers(field) for field in result.fields.values()] == [(1, 0), (0.6, 0)]


def test_another_output_is_one_value_and_its_end_counts(smollm2):
    thoughts = {":": {" ": 0.4, " none": 0.6}, ": ": {"7": 0.5, "x": 0.5}, "7": {None: 0.7, "1": 0.3}}
    result = plain(smollm2, Branching(smollm2, thoughts)).generate(
        "Go: ", re.compile(r"\d+"), confidence=True
    )
    assert (result.value, list(result.fields)) == ("7", [""])
    assert numbers(result.fields[""]) == (0.7, 1 - 0.4 * 0.5)


def test_a_device_gives_the_numbers_that_numpy_gives(smollm2, monkeypatch):
    monkeypatch.setattr(odds, "as_numpy_if_free", lambda logits: logits)
    model = plain(smollm2, Branching(smollm2, PAYMENT), convert=torch.tensor)
    result = model.generate("Paid:\n", Payment, confidence=True, heal=0)
    assert numbers(result.fields["/amount"]) == (0.8 * 0.6, 0.9)
    assert pickle.loads(pickle.dumps(result)).fields == result.fields


@dataclasses.dataclass
class Line:
    item: str
    count: int = 1


class Bill(BaseModel):
    lines: list[Line]
    by_name: dict[str, Line]
    kind: Literal["a", "b"] = Field("a", alias="the/kind")
    notes: list[str] = []
    paid: bool = False


BILL = (
    '{"lines": [{"item": "é\\"]"}, {"count": 1, "item": ""}], "by_name": {"~": {"item": "x"}}, "notes": [ ]}'
)


@pytest.mark.parametrize("schema", [Bill, RootModel[Bill], ThinkingParser(Bill)])
def test_each_value_has_a_pointer_and_defaults_are_told(smollm2, schema):
    text = f"<think>é [1] </think>{BILL}" if isinstance(schema, ThinkingParser) else BILL
    fields = (
        plain(smollm2, Scripted(smollm2, f"Go:\n{text}")).generate("Go:\n", schema, confidence=True).fields
    )
    written = ["/lines/0/item", "/lines/1/count", "/lines/1/item", "/by_name/~0/item", "/notes"]
    defaults = ["/lines/0/count", "/by_name/~0/count", "/the~1kind", "/paid"]
    assert list(fields) == written + defaults
    assert [pointer for pointer, field in fields.items() if field.is_default] == defaults
    assert [pointer for pointer, field in fields.items() if field.probability is None] == defaults
    inner = fields["/lines/1/count"].probability * fields["/lines/1/item"].probability
    assert fields["/lines/1"].probability == inner > 0.01
    with pytest.raises(KeyError):
        fields["/line"]


def test_an_output_that_was_cut_off_has_its_finished_values(smollm2):
    model = plain(smollm2, Scripted(smollm2, 'Go:\n[true, "a, b", -12, 3]'))
    seen = {}
    for limit in range(1, 15):
        result = model.generate("Go:\n", list, confidence=True, heal=0, max_tokens=limit)
        seen[result.text] = len(result.fields)
    assert [seen[text] for text in ("[", '[true, "a,', '[true, "a, b", -12', '[true, "a, b", -12,')] == [
        0,
        1,
        2,
        3,
    ]


def test_confidence_is_refused_where_the_logits_are_hidden(smollm2, monkeypatch):
    model = plain(smollm2, Branching(smollm2, PAYMENT))
    monkeypatch.setattr("lmfe_heal.generation.row.Row.observe", lambda *_: None)
    with pytest.raises(GenerationError, match="needs the logits"):
        model.generate("Paid:\n", Payment, confidence=True)
    engine_of(model).why_no_confidence = "it keeps its logits"
    with pytest.raises(UsageError, match="it keeps its logits"):
        model.generate_batch(["Paid:\n"], Payment, confidence=[True])


def leaves(data, pointer=""):
    if not data or not isinstance(data, dict | list):
        return [pointer]
    items = data.items() if isinstance(data, dict) else enumerate(data)
    names = ((str(key).replace("~", "~0").replace("/", "~1"), item) for key, item in items)
    return [inner for name, item in names for inner in leaves(item, f"{pointer}/{name}")]


@pytest.mark.parametrize("prompt", ["", "Any: ", '{"é/": [1', '[[], {"a": "\\u00', '{"a": tr', '["日'])
def test_whatever_a_model_writes_each_value_has_numbers(smollm2, prompt):
    for seed in range(4):
        model = plain(smollm2, Noisy(smollm2, seed))
        result = model.generate(prompt, {}, confidence=True, max_tokens=16, on_limit="close")
        assert list(result.fields) == leaves(result.value)
        for field in result.fields.values():
            assert 0 < field.probability <= 1 and 0 <= field.removed_probability <= 1


class Receipt(BaseModel):
    shop: Quote
    items: list[Quote]
    note: str


def test_each_row_quotes_its_own_source(smollm2):
    wanted = '{"shop": "Café \\"Rex\\"", "items": ["tea"], "note": "tea"}'
    sources = ['Café "Rex": teapot, tea', '日本 tea at Café "Rex"', "Café Max", None]
    model = plain(smollm2, Scripted(smollm2, f"Go:\n{wanted}"))
    first, second, other, missing = model.generate_batch(
        ["Go:\n"] * 4, Receipt, source=sources, max_tokens=40, on_limit="close"
    )
    assert [field.span for field in first.fields.values()] == [(0, 10), (20, 23), None]
    assert [field.span for field in second.fields.values()] == [(10, 20), (3, 6), None]
    assert other.value.shop == sources[2][slice(*other.fields["/shop"].span)]
    assert isinstance(missing.error, UsageError) and "source" in str(missing.error)
    for schema in (None, Payment):
        with pytest.raises(UsageError, match="source"):
            model.generate("Go:\n", schema, source="tea")


def test_a_quote_after_reasoning_has_its_place(smollm2):
    model = plain(smollm2, Scripted(smollm2, 'Go:\n<think>"a"</think>["b"]'))
    result = model.generate("Go:\n", ThinkingParser(list[Quote]), source="a b")
    assert result.fields["/0"].span == (2, 3)


def test_the_defaults_of_an_older_pydantic_model_are_told(smollm2):
    class Old(pydantic.v1.BaseModel):
        amount: int
        currency: str = pydantic.v1.Field("EUR", alias="unit")

    fields = plain(smollm2, Branching(smollm2, PAYMENT)).generate("Paid:\n", Old, heal=0).fields
    assert {pointer: field.is_default for pointer, field in fields.items()} == {
        "/amount": False,
        "/unit": True,
    }
