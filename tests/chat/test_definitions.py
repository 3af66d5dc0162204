"""One tool, as each SDK lists it."""

import json
from types import SimpleNamespace
from typing import TypedDict

import openai
import pytest
from pydantic import BaseModel, Field, v1

from lmfe_heal.chat.tools.definitions import read_tool
from lmfe_heal.chat.tools.sdks import ungrouped
from lmfe_heal.errors import UsageError

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
GEMINI = {"type": "OBJECT", "properties": {"city": {"type": "STRING", "enum": None}}, "required": ["city"]}
NAMED = {"name": "Weather", "description": "Now."}


class Weather(BaseModel):
    """Now."""

    city: str


class Listed(BaseModel):
    """As MCP's SDK has it."""

    name: str
    description: str | None = None
    input_schema: dict = Field(alias="inputSchema")
    icons: list | None = None


class Runnable(SimpleNamespace):
    """As LangChain's tools, it can be called, but its signature says nothing."""

    def __call__(self, *args, **kwargs):
        raise AssertionError


def takes(tool, arguments):
    state = tool.recognizer.start().feed(json.dumps(arguments).encode())
    return state is not None


@pytest.mark.parametrize(
    "found",
    [
        {**NAMED, "inputSchema": SCHEMA, "outputSchema": {"type": "string"}, "annotations": {"title": "W"}},
        {**NAMED, "type": "custom", "input_schema": SCHEMA, "cache_control": {"type": "ephemeral"}},
        {**NAMED, "parameters": GEMINI},
        {**NAMED, "parameters": None, "parametersJsonSchema": SCHEMA},
        {**NAMED, "parameters_json_schema": SCHEMA},
        {"function_declarations": [{**NAMED, "parameters": GEMINI}], "google_search": None},
        {**NAMED, "args_schema": SCHEMA, "args": SCHEMA["properties"]},
        {**NAMED, "args_schema": Weather, "func": print},
        {**SCHEMA, "title": "Weather", "description": "Now."},
        Runnable(**NAMED, args_schema=Listed, tool_call_schema=Weather),
        SimpleNamespace(**NAMED, params_json_schema=SCHEMA),
        Listed(**NAMED, inputSchema=SCHEMA),
        openai.types.chat.ChatCompletionFunctionTool(
            type="function", function={**NAMED, "parameters": SCHEMA}
        ),
        Weather,
        type("Weather", (v1.BaseModel,), {"__annotations__": {"city": str}, "__doc__": "Now."}),
    ],
)
def test_each_form_gives_the_same_tool(found):
    [tool] = (read_tool(each, {}) for each in ungrouped([found]))
    assert tool.function == {**NAMED, "parameters": SCHEMA}
    assert tool.arguments(tool.recognizer.value('{"city": "Oslo"}')) == {"city": "Oslo"}
    assert takes(tool, {"city": "Oslo"}) and not takes(tool, {"city": 1}) and not takes(tool, {})


def test_geminis_dialect_becomes_json_schema():
    properties = {
        "type": {"type": "string", "nullable": True, "max_length": "2"},
        "nullable": {"type": "ARRAY", "items": {"type": "STRING", "enum": ["A"], "nullable": True}},
    }
    declarations = [{"name": "f", "parameters": {"type": "object", "properties": properties}}, {"name": "g"}]
    first, second = (read_tool(each, {}) for each in ungrouped([{"functionDeclarations": declarations}]))
    assert first.function["parameters"]["properties"]["type"] == {"type": ["string", "null"], "maxLength": 2}
    assert takes(first, {"type": None, "nullable": ["A", None]})
    assert not takes(first, {"type": "abc"}) and not takes(first, {"nullable": ["a"]})
    assert second.name == "g"


def test_a_class_gives_typed_arguments_under_the_names_that_it_takes():
    class Trip(BaseModel):
        start: Weather = Field(alias="from")
        then: "Trip | None" = None

    tool = read_tool(Trip, {})
    arguments = tool.arguments(tool.recognizer.value('{"from": {"city": "Oslo"}}'))
    assert arguments == {"from": Weather(city="Oslo")} and Trip(**arguments).then is None
    assert (tool.function["description"], list(tool.function["parameters"]["properties"])) == (
        "",
        ["from", "then"],
    )


def test_a_typed_dict_is_a_tool_or_a_parameter():
    class Place(TypedDict):
        city: str

    def visit(place: Place): ...

    assert read_tool(Place, {}).function["parameters"] == SCHEMA
    assert takes(read_tool(visit, {}), {"place": {"city": "a"}})


@pytest.mark.parametrize(
    ("found", "reason"),
    [
        ({**NAMED, "paramters": SCHEMA}, '"paramters"'),
        ({**NAMED, "schema": Weather}, '"schema"'),
        ({**NAMED, "arguments": json.dumps(SCHEMA)}, '"arguments"'),
        ({**NAMED, "inputs": SCHEMA["properties"]}, '"inputs"'),
        ({**NAMED, "params": [{"name": "city", "type": "string"}]}, '"params"'),
        ({"type": "function", "function": NAMED, "parameters": SCHEMA}, 'under "parameters"'),
        (SimpleNamespace(**NAMED, spec=SCHEMA), '"spec"'),
        ({**NAMED, "parameters": {}, "input_schema": SCHEMA}, "two schemas"),
        ({"function_declarations": [NAMED], "google_search": {}}, "google_search"),
        ({"type": "bash_20250124", "name": "bash"}, "only tools"),
    ],
)
def test_a_schema_that_would_be_missed_is_refused(found, reason):
    with pytest.raises(UsageError, match=reason):
        [read_tool(each, {}) for each in ungrouped([found])]
