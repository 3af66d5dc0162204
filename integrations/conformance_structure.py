"""Text around the structure, on every engine. The fixtures are those of `conformance`."""

from typing import Literal

import pytest
from lark import Lark
from pydantic import BaseModel

from integrations.predictors import Noisy, Scripted, flat
from lmfe_heal import (
    FreeTextParser,
    GrammarParser,
    JsonSchemaParser,
    SequenceParser,
    ThinkingParser,
    ToolCallParser,
)


class Capital(BaseModel):
    city: Literal["Oslo", "Paris", "Rome"]


def get_weather(city: Literal["Oslo", "Paris", "Rome"]):
    """Tells the weather in a city."""
    raise AssertionError("a tool is never run")


def test_special_tokens_as_markers_show_in_the_text(wrap_predictor, smollm2):
    opener, closer = "<issue_start>", "<issue_closed>"
    encode, special = smollm2._encoder.encode, smollm2.special_tokens
    prompt = [*encode("Q\n"), special[opener]]
    wanted = [*prompt, *encode("Hm"), special[closer], *encode('{"city": "Oslo"}'), smollm2.eos_token_ids[0]]

    def predict(context):
        logits = flat(smollm2)
        logits[wanted[min(len(context), len(wanted) - 1)]] = 60
        return logits

    parser = ThinkingParser(Capital, start_marker=opener, end_marker=closer)
    result = wrap_predictor(predict).generate(prompt, parser)
    assert result.text == f'{opener}Hm{closer}{{"city": "Oslo"}}'
    assert (result.reasoning, result.value) == ("Hm", Capital(city="Oslo"))


@pytest.mark.parametrize(
    ("reply", "cities"),
    [
        ("Sunny.", []),
        ('Sunny.[TOOL_CALLS][{"name": "get_weather", "arguments": {"city": "Oslo"}}]', ["Oslo"]),
    ],
)
def test_with_auto_the_model_chooses_whether_to_call(wrap_predictor, smollm2, reply, cities):
    parser = ToolCallParser([get_weather], format="mistral")
    value = wrap_predictor(Scripted(smollm2, "Q: " + reply)).generate("Q: ", parser).value
    assert (value.content, [call.arguments["city"] for call in value.calls]) == ("Sunny.", cities)


def test_free_text_that_never_ends_is_closed_on_request(wrap_predictor, smollm2):
    parser = SequenceParser([FreeTextParser("Answer: "), JsonSchemaParser(Capital)])
    generator = wrap_predictor(Scripted(smollm2, "Q:" + " well" * 50))
    result = generator.generate("Q:", parser, max_tokens=16, on_limit="close")
    assert result.finish_reason == "closed"
    assert result.value[0].startswith(" well well")
    assert isinstance(result.value[1], Capital)


QUERY = """
start: "SELECT" column ("," column)* "FROM" ("customers" | "(" start ")") ";"
column: "name" | "city"
%ignore " "
"""


def test_a_grammar_heals_a_half_written_query(wrap_predictor, smollm2):
    query = "SELECT name, city FROM customers;"
    generator = wrap_predictor(Scripted(smollm2, "Q: " + query))
    result = generator.generate("Q: SELECT name, ci", GrammarParser(QUERY), prefill="SELECT name, ci")
    assert (result.value, result.completion) == (query, "ty FROM customers;")


def test_a_grammar_holds_whatever_the_model_wants(wrap_predictor, smollm2):
    generator = wrap_predictor(Noisy(smollm2))
    for result in generator.generate_batch(
        ["A:", "B:"], GrammarParser(QUERY), max_tokens=20, on_limit="close"
    ):
        assert Lark(QUERY).parse(result.value).data == "start"


def test_a_chat_with_tools_gives_a_call_and_then_an_answer(wrap_predictor, smollm2):
    model, messages = wrap_predictor(Noisy(smollm2)), [{"role": "user", "content": "Is it sunny?"}]
    options = {"tools": [get_weather], "max_tokens": 40, "on_limit": "close"}
    first = model.generate(messages, Capital, tool_choice="get_weather", **options)
    [call] = first.calls
    assert Capital(**call.arguments)
    messages += [first.to_message(), {"role": "tool", "tool_call_id": call.id, "content": "Yes."}]
    assert isinstance(model.generate(messages, Capital, tool_choice="none", **options).value, Capital)
