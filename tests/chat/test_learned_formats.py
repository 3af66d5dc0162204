import gc
import json
import pickle
import random
import re

import pytest

from lmfe_heal import Error, Matcher, SchemaError, ToolCall, ToolCallParser, ToolReply, UsageError
from lmfe_heal.chat.replies.recognizer import ReplyReader
from lmfe_heal.parsers.combinators.places import Place
from lmfe_heal.parsers.limits import DEFAULT_LIMITS
from lmfe_heal.parsers.public.base import recognizer_of
from lmfe_heal.serving.descriptions import build, describe
from tests.chat.families import FAMILIES, Family
from tests.parsers.json_schema.random_schemas import random_schema
from tests.support.limits import UNTIMED
from tests.support.markers import follow, movable, spelled, spend_at_random
from tests.support.oracle import Oracle
from tests.support.walking import BYTES, tangled_vocabulary

PLACE = {"properties": {"city": {"type": "string"}, "open": {"type": "boolean"}}, "required": ["city"]}
PARAMETERS = {
    "type": "object",
    "properties": {
        "query": {"type": "string", "maxLength": 30},
        "query_kind": {"enum": ["12", "all"]},
        "count": {"type": "integer", "minimum": 1},
        "exact": {"type": "boolean"},
        "note": {"type": ["string", "null"]},
        "tags": {"type": "array", "items": {"type": "string"}, "maxItems": 2},
        "place": {"$ref": "#/$defs/Place"},
        "extra": {"type": "object", "additionalProperties": {"type": "number"}},
    },
    "required": ["query"],
    "$defs": {"Place": {"type": "object", **PLACE}},
}
TOOLS = [{"name": "find", "parameters": PARAMETERS}, {"name": "find_time"}]
VALID = [
    {"query": "12", "query_kind": "12", "count": 12},
    {"query": '2 < 3 & it\'s "so"\n é ', "exact": True, "note": None},
    {"query": "", "note": "a\\b", "tags": ["null", "it's"], "extra": {"a b": 1.5, "c": -2}},
    {"place": {"open": False, "city": "a\nb"}, "tags": [], "query": "true"},
]
BROKEN = [
    {},
    {"query": "x" * 31},
    {"query": "x", "count": 0},
    {"query": "x", "count": "many"},
    {"query": "x", "query_kind": "some"},
    {"query": "x", "exact": 1},
    {"query": "x", "tags": ["a", "b", "c"]},
    {"query": "x", "place": {"open": True}},
    {"query": "x", "extra": {"a": "b"}},
    {"count": 1, "other": 1, "query": "x"},
]

family = pytest.fixture(params=FAMILIES, name="family")(lambda request: FAMILIES[request.param])


def parser_of(family, tools=TOOLS, **options):
    return ToolCallParser(tools, chat_template=family.template, **options)


def ids_of(text, vocabulary):
    names = vocabulary.special_tokens
    pieces = re.split(f"({'|'.join(map(re.escape, names))})", text)
    return [token for piece in pieces for token in ([names[piece]] if piece in names else piece.encode())]


@pytest.mark.parametrize("choice", ["auto", "required"])
def test_a_templates_own_calls_are_allowed_and_read_back(family, choice):
    parser, vocabulary = parser_of(family, tool_choice=choice), family.vocabulary(BYTES)
    for arguments in VALID:
        text = family.written(("find", arguments))
        assert follow(Matcher(parser, vocabulary), ids_of(text, vocabulary)).can_end()
        [call] = parser.parse(text).calls
        assert (call.name, json.dumps(call.arguments)) == ("find", json.dumps(arguments))


def test_calls_that_break_the_schema_are_not_allowed(family):
    parser = parser_of(family)
    for call in [
        ("lose", {"query": "x"}),
        ("find_time", {"query": "x"}),
        *[("find", each) for each in BROKEN],
    ]:
        assert not parser.matches(family.written(call)), call


def test_text_and_several_calls_where_the_template_has_them(family):
    calls = ("find", {"query": "x"}), ("find_time", {})
    text = family.written(*calls, text="Let me see.", reasoning="Hm.")
    reply = parser_of(family).parse(text)
    is_single = family is FAMILIES["channels"]
    assert [(call.name, call.arguments) for call in reply.calls] == list(calls[: 2 - is_single])
    assert reply.content == ("" if is_single else "Let me see.")
    assert parser_of(family, parallel=False).matches(text) == is_single
    assert parser_of(family).parse(family.written(text="No need.")) == ToolReply(content="No need.", calls=[])
    assert not parser_of(family, tool_choice="required").matches(family.written(text="No need."))
    assert not parser_of(family, tool_choice="none").matches(family.written(calls[0]))


def test_ids_are_read_where_the_template_writes_them():
    family = FAMILIES["name outside"]
    reply = parser_of(family).parse(family.written(("find_time", {}), ("find_time", {})))
    assert [call.id for call in reply.calls] == ["call00000", "call00001"]


def test_pythons_words_are_allowed_only_where_the_template_writes_them():
    for name, is_allowed in (("xml", True), ("typed xml", False)):
        family = FAMILIES[name]
        text = family.written(("find", {"query": "x", "exact": False}))
        assert parser_of(family).matches(text.replace("False", "false"))
        assert parser_of(family).matches(text.replace(">false<", ">False<")) == is_allowed


def test_a_recipient_may_follow_its_channel():
    text = "<|channel|>commentary to=functions.find_time <|constrain|>json<|message|>{}"
    assert parser_of(FAMILIES["channels"]).parse(text).calls == [ToolCall(name="find_time", arguments={})]


@pytest.mark.parametrize("nested", [False, True])
def test_allowed_tools(nested):
    family, fields = (
        FAMILIES["xml"],
        {"mode": "required", "tools": [{"type": "function", "name": "find_time"}]},
    )
    choice = {"type": "allowed_tools", **({"allowed_tools": fields} if nested else fields)}
    parser = parser_of(family, tool_choice=choice)
    assert parser.matches(family.written(("find_time", {}), ("find_time", {})))
    assert not parser.matches(family.written(("find", {"query": "x"})))
    assert not parser.matches(family.written(text="No."))
    assert len(parser.tools) == 2


def test_a_users_names_are_never_special_tokens():
    family = FAMILIES["quoting"]
    tools = [
        {"name": "<|q|>", "parameters": {"properties": {"<call|>": {"const": 1}}, "required": ["<call|>"]}}
    ]
    vocabulary = family.vocabulary(BYTES)
    ids = spend_at_random(parser_of(family, tools, tool_choice="<|q|>"), vocabulary, random.Random(0), 25)
    assert [token for token in ids if token > 256][:2] == ids_of("<|call><call|>", vocabulary)


def test_a_learned_format_is_pickled_and_goes_to_a_server_as_plain_data(family):
    parser, text = parser_of(family), family.written(("find", VALID[2]))
    sent = json.dumps(describe(recognizer_of(parser)))
    assert "{%" not in sent
    for copy in (recognizer_of(pickle.loads(pickle.dumps(parser))), build(json.loads(sent), DEFAULT_LIMITS)):
        assert copy.value(text) == parser.parse(text)
        assert not copy.matches(family.written(("find", BROKEN[2])).encode())


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": 5}, "no format of replies"),
        ({"format": [[], ["", ""]]}, "empty marker"),
        ({"format": [[[[], "", ["b"]]]]}, "empty list"),
        ({"format": [[], None, "x" * 9000]}, "too long"),
        ({"format": []}, "a format that has calls"),
        ({"tools": {"": {"type": "JsonSchemaParser", "schema": {}}}}, "a tool's name"),
        ({"stage": "late"}, "stage"),
    ],
)
def test_a_damaged_description_is_refused(change, cause):
    sent = json.loads(json.dumps(describe(recognizer_of(parser_of(FAMILIES["xml"])))))
    with pytest.raises(Error, match=cause):
        build(sent | change, DEFAULT_LIMITS)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("", "writes no tool calls"),
        ("{{ f.arguments | tojson }} for {{ f.name }}", "its name and then"),
        ("<c>{{ f.name }}{{ f.arguments | tojson | replace('<', '&lt;') }}</c>", "read back"),
    ],
)
def test_a_template_that_cannot_be_learned_is_refused(call, cause):
    turn = "{{ m.content }}{% for f in m.tool_calls | map(attribute='function') %}" + call + "{% endfor %}"
    with pytest.raises(UsageError, match=f"{cause}.*hermes, qwen, llama3, mistral"):
        parser_of(Family(turn))


def test_the_format_auto_needs_a_template():
    with pytest.raises(UsageError, match="chat_template="):
        Matcher(ToolCallParser(TOOLS), BYTES)
    with pytest.raises(UsageError, match="no use for one"):
        ToolCallParser(TOOLS, format="hermes", chat_template="")


def test_a_quote_among_the_arguments_is_held_to_its_source(family):
    quoting = {"name": "f", "parameters": {"properties": {"a": {"type": "string", "x-quote": True}}}}
    parser = parser_of(family, [quoting, *TOOLS], source="Paid 44,30 EUR today")
    assert parser.matches(family.written(("f", {"a": "44,30 EUR"})))
    assert not any(parser.matches(family.written(("f", {"a": text}))) for text in ("4430", "Pai", ""))
    with pytest.raises(UsageError, match="source="):
        Matcher(parser_of(family, [quoting]), BYTES)


def test_a_parser_that_has_run_is_freed_without_the_collector():
    family = FAMILIES["quoting"]
    vocabulary = family.vocabulary(BYTES)
    ids = ids_of(family.written(("find", VALID[2]), ("find", VALID[3])), vocabulary)

    def run():
        follow(Matcher(parser := parser_of(family), vocabulary), ids)
        parser.parse(spelled(ids, vocabulary))

    def places():
        return sum(issubclass(type(each), Place) and not each.is_lasting for each in gc.get_objects())

    run()
    gc.collect()
    gc.disable()
    try:
        before = places()
        run()
        assert places() == before
    finally:
        gc.enable()


def check_walk(family, seed, plain):
    """Any output is a valid call, within its budget. Its masks are those of brute force."""
    chance = random.Random(seed)
    schema = {"type": "object", "properties": {key: random_schema(chance) for key in "ab"}, "required": ["a"]}
    if chance.random() < 0.5 and isinstance(whole := random_schema(chance), dict):
        schema = {**whole, "type": "object"}
    options = {"key_order": chance.choice(["any", "declared"]), "require_all_keys": chance.random() < 0.2}
    try:
        tools = [{"name": "f", "parameters": schema}]
        parser = parser_of(family, tools, tool_choice="f", limits=UNTIMED, **options)
    except SchemaError:
        return False
    vocabulary = family.vocabulary(plain)
    matcher = Matcher(parser, vocabulary)
    ids = spend_at_random(parser, vocabulary, chance, 220)
    for token in ids:
        if chance.random() < 0.03:
            assert matcher.allowed_tokens() == movable(matcher, vocabulary)
        matcher.advance(token)
    text = spelled(ids, vocabulary)
    [call] = (
        ReplyReader(recognizer_of(parser)).read(text, is_whole=True).calls
    )  # With the model's own digits.
    assert Oracle(schema).accepts(call.arguments), (schema, text)
    assert parser.parse(text).calls[0].arguments == json.loads(call.arguments)
    return True


@pytest.mark.parametrize("name", ["xml", "typed xml", "python", "quoting"])
def test_random_walks_under_random_schemas_give_valid_calls(name):
    plain = tangled_vocabulary(random.Random(0), 60)
    assert sum(check_walk(FAMILIES[name], seed, plain) for seed in range(8)) >= 4
