"""The same prompts and schemas give valid, healed output on every engine, wherever it samples.

The only fixture is `real`: a wrapper on SmolLM2 itself.
"""

import json
import re

import jsonschema
import pytest

from integrations.conformance import ADA, ADA_REST, Order, Person
from integrations.conformance_structure import Capital, get_weather
from lmfe_heal import (
    JsonSchemaParser,
    RegexParser,
    SequenceParser,
    StringParser,
    ThinkingParser,
    ToolCall,
    ToolCallParser,
    ToolReply,
)
from lmfe_heal.errors import CutOffError, SchemaError

DATE = {"type": "object", "properties": {"day": {"type": "string", "format": "date"}}, "required": ["day"]}
PRIMES = {"type": "array", "items": {"type": "integer", "maximum": 20}, "minItems": 3, "maxItems": 4}
# Each prompt stops inside a token. The last item is how a healed output starts.
RECORDS = [
    ('Wanted: one umbrella. {"size": "S", "counts": [], "item": "umbre', Order.model_json_schema(), "lla"),
    ('The first landing on the Moon, on 1969-07-20: {"day": "1969-0', DATE, "7-20"),
    ("The first primes are [2, 3, ", PRIMES, "5"),
]


def test_the_same_prompts_and_schemas_give_valid_healed_output(real):
    prompts, schemas, starts = zip(*RECORDS, strict=True)
    results = real.generate_batch(prompts, schemas, max_tokens=10, on_limit="close")
    for prompt, schema, start, result in zip(prompts, schemas, starts, results, strict=True):
        jsonschema.validate(json.loads(result.text), schema, format_checker=jsonschema.FormatChecker())
        assert (prompt + result.completion).endswith(result.text)
        assert result.completion.startswith(start)


def test_a_real_model_finishes_a_record_from_mid_string(real):
    result = real.generate(ADA, Person)
    assert result.value == Person(name="Ada", born=1815)
    assert result.text == '{"name": "Ad' + result.completion
    assert (result.finish_reason, result.error) == ("stop", None)


def test_healing_changes_what_a_real_model_writes(real):
    assert real.generate("print('Hel", max_tokens=2).completion.startswith("lo")
    assert not real.generate("print('Hel", max_tokens=2, heal=0).completion.startswith("lo")


def test_exact_healing_runs_on_a_real_model(real):
    assert real.generate("print('Hello, worl", heal="exact", max_tokens=1).completion == "d"


def test_a_real_model_streams_typed_values(real):
    updates = list(real.stream(ADA, Person))
    result = updates[-1].result
    assert [update.result for update in updates[:-1]] == [None] * (len(updates) - 1)
    assert "".join(update.delta for update in updates) == result.completion == ADA_REST
    assert all(type(update.value) is Person for update in updates)
    assert list(dict.fromkeys((u.value.name, u.value.born) for u in updates)) == [
        ("Ada", None),
        ("Ada", 1815),
    ]


def test_each_row_has_its_own_schema_and_healing_on_a_real_model(real):
    year, bad, healed, unhealed, weighed = real.generate_batch(
        ["Ada, born 1815. Year: 18", "a", "print('Hel", "print('Hel", "print('Hello, worl"],
        [re.compile(r"\d{4}"), {"type": "text"}, None, None, None],
        heal=["auto", "auto", "auto", 0, "exact"],
        prefill=["18", "", "", "", ""],
        max_tokens=[3, 1, 1, 1, 1],
    )
    assert (year.value, healed.completion, weighed.completion) == ("1815", "lo", "d")
    assert unhealed.completion != "lo"
    assert isinstance(bad.error, SchemaError)


def test_a_real_model_closes_a_record_within_the_limit(real):
    cut, closed, ample = real.generate_batch(
        [ADA] * 3, Person, max_tokens=[7, 7, 20], on_limit=["cut", "close", "close"]
    )
    with pytest.raises(CutOffError, match='on_limit="close"'):
        _ = cut.value
    assert (closed.finish_reason, type(closed.value)) == ("closed", Person)
    assert (ample.finish_reason, ample.completion) == ("stop", ADA_REST)


def test_a_real_model_learns_from_a_description_what_a_field_means(real):
    schema = {"enum": ["Tokyo", "Lima"], "description": "The city is Tokyo"}
    blind, told = real.generate_batch(
        ['The city: "'] * 2, schema, prefill='"', describe=[False, True], max_tokens=9
    )
    assert (blind.value, told.value) == ("Lima", "Tokyo")


def test_a_real_models_trace_spells_the_output_and_names_the_places(real):
    trace = real.generate(ADA, Person, trace=True).trace
    assert b"".join(step.piece[step.healed_bytes :] for step in trace) == ADA_REST.encode()
    assert b"".join(step.piece[: step.healed_bytes] for step in trace).endswith(b"Ad")
    assert {step.place for step in trace if step.piece in (b"8", b"5")} == {"$.born"}
    assert [step.is_forced for step in trace if step.piece in (b"born", b"8")] == [True, False]
    assert all(0 <= step.removed_probability <= 1 for step in trace)


def test_a_real_model_writes_a_sequence_from_mid_word(real):
    parts = [RegexParser("[A-Z][a-z]+"), StringParser(", in "), JsonSchemaParser(int), StringParser(".")]
    result = real.generate(
        "Ada Lovelace was born in Lond", SequenceParser(parts), prefill="Lond", max_tokens=12
    )
    assert result.value[0] == "London"
    assert result.text == f"London, in {result.value[2]}."


def test_a_real_model_thinks_within_its_budget_and_then_answers(real, smollm2):
    messages = [
        {"role": "user", "content": "What is the capital of France?"},
        {"role": "assistant", "content": "<think>\n"},
    ]
    parser = ThinkingParser(JsonSchemaParser(Capital, max_whitespace=1), max_reasoning_tokens=8)
    result = real.generate(messages, parser, max_tokens=32)
    assert result.value == Capital(city="Paris")
    assert 0 < len(smollm2._encoder.encode(result.reasoning)) <= 8
    assert result.text == "<think>\n" + result.completion


def test_a_real_model_calls_a_tool(real):
    parser = ToolCallParser([get_weather], format="hermes", tool_choice="get_weather")
    result = real.generate("Weather in Rome?\n", parser, max_tokens=40, on_limit="close")
    assert result.value == ToolReply(
        content="", calls=[ToolCall(name="get_weather", arguments={"city": "Rome"})]
    )
