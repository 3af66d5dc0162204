import datetime
import enum
import json
import pickle
import random
from functools import partial
from typing import Annotated, Literal

import jsonschema
import pytest
from mistral_common.protocol.instruct.messages import AssistantMessage
from mistral_common.protocol.instruct.tool_calls import FunctionCall
from mistral_common.protocol.instruct.tool_calls import ToolCall as MistralCall
from mistral_common.tokens.tokenizers.mistral import MistralTokenizer
from pydantic import BaseModel, Field

from lmfe_heal import (
    Matcher,
    SchemaError,
    ThinkingParser,
    ToolCall,
    ToolCallParser,
    ToolReply,
    UsageError,
    Vocabulary,
    heal,
)
from lmfe_heal.parsers.public.base import recognizer_of
from tests.support import sources
from tests.support.markers import follow, movable, spelled, spend_at_random, with_special_tokens
from tests.support.walking import tangled_vocabulary


def tool(name, kind):
    """Every tool has a definition of the same name, with a meaning of its own."""
    parameters = {
        "properties": {"a": {"$ref": "#/$defs/A"}},
        "required": ["a"],
        "$defs": {"A": {"type": kind}},
    }
    return {"type": "function", "function": {"name": name, "parameters": {"type": "object", **parameters}}}


TOOLS = [tool("get", "integer"), tool("get_all", "string"), {"type": "function", "name": "now"}]
GET, GET_ALL = ToolCall(name="get", arguments={"a": 1}), ToolCall(name="get_all", arguments={"a": "é"})
FORMATS = ["hermes", "llama3", "mistral"]
MARKERS = ["<tool_call>", "</tool_call>", "<|python_tag|>", "[TOOL_CALLS]"]


def written(format, *calls):
    key = "parameters" if format == "llama3" else "arguments"
    objects = [json.dumps({"name": call.name, key: call.arguments}, ensure_ascii=False) for call in calls]
    return {
        "hermes": "\n".join(f"<tool_call>\n{each}\n</tool_call>" for each in objects),
        "llama3": "<|python_tag|>" + "; ".join(objects),
        "mistral": f"[TOOL_CALLS][{', '.join(objects)}]",
    }[format]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    ("choice", "parallel", "allowed"),
    [
        ("auto", True, "text get all both text+get"),
        ("auto", False, "text get all text+get"),
        ("required", True, "get all both"),
        ("required", False, "get all"),
        ("none", None, "text"),
        ("get", None, "get"),
        ({"type": "function", "function": {"name": "get_all"}}, None, "all"),
    ],
)
def test_each_choice_allows_its_replies(format, choice, parallel, allowed):
    parser = ToolCallParser(TOOLS, format=format, tool_choice=choice, parallel=parallel)
    parser = pickle.loads(pickle.dumps(parser))
    replies = {
        "text": ("Hello [<{", []),
        "get": ("", [GET]),
        "all": ("", [GET_ALL]),
        "both": ("", [GET, GET_ALL]),
        "text+get": ("One moment.", [GET]),
    }
    for name, (content, calls) in replies.items():
        text = content + (written(format, *calls) if calls else "")
        assert parser.matches(text) == (name in allowed.split()), text
        if parser.matches(text):
            assert recognizer_of(parser).value(text) == ToolReply(content=content, calls=calls)


@pytest.mark.parametrize("format", FORMATS)
def test_arguments_are_bound_to_the_chosen_tool(format):
    parser = ToolCallParser(TOOLS, format=format)
    assert parser.matches(written(format, ToolCall(name="now", arguments={})))
    for name, arguments in [
        ("get", {"a": "x"}),
        ("get_all", {"a": 1}),
        ("get", {}),
        ("now", {"a": 1}),
        ("x", {}),
    ]:
        assert not parser.matches(written(format, ToolCall(name=name, arguments=arguments)))


def test_a_llama_reply_that_opens_an_object_is_a_call():
    parser = ToolCallParser(TOOLS, format="llama3")
    text = '{"type": "function", "name": "get", "parameters": {"a": 1}}'
    assert (
        recognizer_of(parser).value(text)
        == recognizer_of(parser).value("\n" + text)
        == ToolReply(content="", calls=[GET])
    )
    assert not parser.matches('{"name": "get", "parameters": {"a": "x"}}')
    assert not parser.matches(written("llama3", GET, GET))


@pytest.mark.parametrize("file", ["mistral_instruct_tokenizer_240323.model.v3", "tekken_240911.json"])
def test_what_mistrals_own_encoder_writes_is_allowed_and_parsed(file):
    path = sources.mistral_file(file)
    calls = [ToolCall(name=call.name, arguments=call.arguments, id="abcDEF123") for call in (GET, GET_ALL)]
    message = AssistantMessage(
        tool_calls=[
            MistralCall(
                id=call.id, function=FunctionCall(name=call.name, arguments=json.dumps(call.arguments))
            )
            for call in calls
        ]
    )
    encoder = MistralTokenizer.from_file(str(path)).instruct_tokenizer
    ids = encoder.encode_assistant_message(message, is_before_last_user_message=False)
    vocabulary, parser = (
        Vocabulary.load(path),
        ToolCallParser(TOOLS, format="mistral", tool_choice="required"),
    )
    matcher = Matcher(parser, vocabulary)
    assert matcher.allowed_tokens() == [vocabulary.special_tokens["[TOOL_CALLS]"]]
    follow(matcher, ids)
    assert heal([1], vocabulary, parser)._parser.value(spelled(ids[:-1], vocabulary)).calls == calls


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("names", [[], MARKERS], ids=["text", "special"])
def test_random_replies_under_a_budget_are_valid_calls(format, names):
    chance = random.Random(0)
    vocabulary = with_special_tokens(tangled_vocabulary(chance, size=150), *names)
    parser = ToolCallParser(TOOLS, format=format, tool_choice="required", max_whitespace=1)
    schemas = {each["function"]["name"]: each["function"]["parameters"] for each in parser.tools}
    ids = spend_at_random(parser, vocabulary, chance, 90)
    matcher = Matcher(parser, vocabulary)
    for token in ids:
        assert matcher.allowed_tokens() == movable(matcher, vocabulary)
        matcher.advance(token)
    calls = recognizer_of(parser).value(spelled(ids, vocabulary)).calls
    assert calls
    for call in calls:
        jsonschema.validate(call.arguments, schemas[call.name])


def test_calls_may_follow_reasoning_and_a_prefill(smollm2):
    tools = ToolCallParser(TOOLS, format="qwen")
    parser = ThinkingParser(tools)
    assert recognizer_of(parser).tools == tools.tools
    text = "<think>Use <tool_call>.</think>\n\n" + written("hermes", GET)
    assert recognizer_of(parser).value(text) == ToolReply(content="", calls=[GET])
    begun = '<tool_call>\n{"name": "get_a'
    healed = heal("Call it.\n" + begun, smollm2, tools, prefill=begun, mode=1)
    assert {smollm2.pieces[token] for token in healed.matcher().allowed_tokens()} == {b"a", b"al", b"all"}


class Unit(enum.Enum):
    C = "c"


class Place(BaseModel):
    city: str


def forecast(
    place: Place,
    day: "datetime.date",
    hours: Annotated[int, Field(ge=1, le=24, description="How many.")] = 3,
    *rest,
    unit: Unit = Field(Unit.C),  # noqa: B008
    model_config: Literal["a"] = "a",
    _schema=None,
    **others,
):
    """Tells the weather.

    Args:
        place (Place): Where, in
            full.
        day: When.

    Returns:
        The weather.
    """
    raise AssertionError("a tool is never run")


def test_a_function_gives_a_definition_and_typed_arguments():
    parser = ToolCallParser([forecast], format="hermes")
    function = parser.tools[0]["function"]
    notes = {name: each.get("description") for name, each in function["parameters"]["properties"].items()}
    assert (function["name"], function["description"]) == ("forecast", "Tells the weather.")
    assert list(notes.items())[:3] == [("place", "Where, in full."), ("day", "When."), ("hours", "How many.")]
    assert list(notes)[3:] == ["unit", "model_config", "_schema"]
    assert function["parameters"]["required"] == ["place", "day"]

    given = {"place": {"city": "Oslo"}, "day": "2024-02-29", "_schema": [1]}
    [call] = recognizer_of(parser).value(written("hermes", ToolCall(name="forecast", arguments=given))).calls
    typed = {"place": Place(city="Oslo"), "day": datetime.date(2024, 2, 29), "unit": Unit.C, "_schema": [1]}
    assert call.arguments == typed
    for wrong in ({"hours": 25}, {"day": "2023-02-29"}, {"rest": 1}):
        assert not parser.matches(written("hermes", ToolCall(name="forecast", arguments=given | wrong)))


def test_methods_partials_and_coroutines_are_tools_too():
    class Shop:
        async def buy(self, item: str, user: int):
            """Buys.

            :param item: What to buy.
            """

    [definition] = ToolCallParser([partial(Shop().buy, user=7)], format="hermes").tools
    assert definition["function"]["description"] == "Buys."
    assert definition["function"]["parameters"]["properties"] == {
        "item": {"description": "What to buy.", "type": "string"}
    }


def unresolved(a: "Missing"): ...  # noqa: F821
def positional(a, /): ...
def opaque(a: random.Random): ...


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (unresolved, "Missing"),
        (positional, "positional-only"),
        (opaque, "Random"),
        ({"name": "f", "parameters": {"type": "string"}}, 'must be "object"'),
        ({"name": "f", "parameters": "{}"}, "as a dict"),
        (tool("f", "nonsense"), "nonsense"),
    ],
)
def test_a_faulty_tool_is_named(bad, reason):
    with pytest.raises(SchemaError, match=f"(?s)of the tool '.*{reason}"):
        ToolCallParser([*TOOLS, bad], format="hermes")


@pytest.mark.parametrize(
    "arguments",
    [
        {"tools": []},
        {"tools": TOOLS[0]},
        {"tools": ["get"]},
        {"tools": [lambda: 1]},
        {"tools": [{"type": "web_search"}]},
        {"tools": [{"function": {}}]},
        {"tools": [*TOOLS, TOOLS[0]]},
        {"format": "gpt"},
        {"tool_choice": "put"},
    ],
)
def test_senseless_arguments_are_refused(arguments):
    with pytest.raises(UsageError):
        ToolCallParser(**{"tools": TOOLS, "format": "hermes", **arguments})
