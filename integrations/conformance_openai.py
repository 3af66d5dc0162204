"""What an unchanged `openai` client gets from a server: `lmfe-heal serve`, or vLLM with our flag.

The server runs SmolLM2. Its tests import these, and supply two fixtures: `base_url`, which ends in /v1, and
`model_name`. Each request asks for few tokens, as the model runs on a CPU.
"""

import json
import re
from functools import partial
from typing import Literal

import jsonschema
import openai
import pytest
from pydantic import BaseModel, Field

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # So says the client of /v1/completions.

CITIES = ("Paris", "Rome")
WEATHER = {
    "type": "object",
    "properties": {"city": {"enum": list(CITIES)}},
    "required": ["city"],
    "additionalProperties": False,
}
TOOLS = [
    {"type": "function", "function": {"name": "weather", "description": "Weather.", "parameters": WEATHER}},
]
COUNTING = "1, 2, 3, 4,"


class Person(BaseModel):
    name: Literal["Ada", "Grace"]
    born: int = Field(ge=1800, le=1999)


def asking(question):
    """The system message keeps the template from adding its own, which is longer."""
    return [{"role": "system", "content": "Answer."}, {"role": "user", "content": question}]


@pytest.fixture
def client(base_url):
    with openai.OpenAI(base_url=base_url, api_key="unused", max_retries=0) as client:
        yield client


@pytest.fixture
def chat(client, model_name):
    return partial(client.chat.completions.create, model=model_name, temperature=0, max_tokens=60)


@pytest.fixture
def complete(client, model_name):
    return partial(client.completions.create, model=model_name, temperature=0)


def test_the_model_is_listed(client, model_name):
    assert model_name in [model.id for model in client.models.list()]


def test_parse_gives_an_instance_of_the_pydantic_model(client, model_name):
    reply = client.chat.completions.parse(
        model=model_name,
        messages=asking("Ada was born in 1815. Give that as JSON."),
        response_format=Person,
        temperature=0,
        max_completion_tokens=60,
    )
    assert reply.choices[0].message.parsed == Person(name="Ada", born=1815)
    assert reply.choices[0].finish_reason == "stop"
    assert reply.usage.total_tokens == reply.usage.prompt_tokens + reply.usage.completion_tokens


def test_a_stream_adds_up_to_the_plain_reply(chat):
    request = {"messages": asking("Name a fruit."), "max_tokens": 4}
    whole = chat(**request)
    *chunks, last = chat(**request, stream=True, stream_options={"include_usage": True})
    choices = [chunk.choices[0] for chunk in chunks]
    assert choices[0].delta.role == "assistant"
    assert "".join(choice.delta.content or "" for choice in choices) == whole.choices[0].message.content
    assert [choice.finish_reason for choice in choices] == [None] * (len(choices) - 1) + ["length"]
    assert last.choices == []
    assert (last.usage.prompt_tokens, last.usage.completion_tokens) == (whole.usage.prompt_tokens, 4)


def test_json_object_starts_an_object_whatever_is_asked(chat):
    reply = chat(messages=asking("Say hello."), response_format={"type": "json_object"}, max_tokens=3)
    assert re.match(r'\s*\{\s*("|\}|$)', reply.choices[0].message.content)


def test_a_tool_loop(chat):
    messages = asking("What is the weather in Paris?")
    [choice] = chat(messages=messages, tools=TOOLS, tool_choice="required", parallel_tool_calls=False).choices
    [call] = choice.message.tool_calls
    assert (choice.finish_reason, call.function.name) == ("tool_calls", "weather")
    jsonschema.validate(json.loads(call.function.arguments), WEATHER)

    messages += [choice.message, {"role": "tool", "tool_call_id": call.id, "content": "Sunny."}]
    [choice] = chat(messages=messages, tools=TOOLS, tool_choice="none", max_tokens=3).choices
    assert choice.message.content and not choice.message.tool_calls


def test_a_named_tool_is_called_in_a_stream(chat):
    named = {"type": "function", "function": {"name": "weather"}}
    chunks = chat(messages=asking("Rome?"), tools=TOOLS, tool_choice=named, stream=True)
    parts = [part for chunk in chunks for part in chunk.choices[0].delta.tool_calls or ()]
    assert parts[0].id and parts[0].function.name == "weather" and {part.index for part in parts} == {0}
    jsonschema.validate(json.loads("".join(part.function.arguments or "" for part in parts)), WEATHER)


@pytest.mark.parametrize(
    "constraint",
    [{"regex": "Paris|Rome"}, {"choice": CITIES}, {"grammar": 'root ::= "Paris" | "Rome"'}],
    ids=["regex", "choice", "grammar"],
)
def test_structured_outputs(complete, constraint):
    [choice] = complete(prompt="A fruit:", extra_body={"structured_outputs": constraint}).choices
    assert choice.text in CITIES and choice.finish_reason == "stop"


def test_a_stop_string_ends_the_text_and_is_left_out(complete):
    [choice] = complete(prompt=COUNTING, stop=[", 6"], max_tokens=12).choices
    assert (choice.text, choice.finish_reason) == (" 5", "stop")


def test_a_seed_repeats_all_n_choices(complete):
    def texts():
        reply = complete(prompt="A word:", n=3, seed=7, temperature=1.5, max_tokens=3)
        assert [choice.index for choice in reply.choices] == [0, 1, 2]
        return [choice.text for choice in reply.choices]

    first = texts()
    assert first == texts() and len(set(first)) > 1


def test_the_final_message_can_be_continued(chat):
    messages = [*asking("Count."), {"role": "assistant", "content": COUNTING}]
    extra = {"continue_final_message": True, "add_generation_prompt": False}
    assert chat(messages=messages, max_tokens=3, extra_body=extra).choices[0].message.content.startswith(" 5")


def test_faults_of_a_request_are_errors_of_the_client(chat):
    with pytest.raises(openai.BadRequestError):
        chat(messages=asking("?"), extra_body={"structured_outputs": {"regex": "("}})
    with pytest.raises(openai.BadRequestError):
        chat(messages=asking("?"), temperature=-1)
    with pytest.raises(openai.NotFoundError):
        chat(messages=asking("?"), model="another")
