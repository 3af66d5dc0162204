"""Our parsers as `CharacterLevelParser`s, and their config."""

import copy
import gc
import json
import pickle
import random
import weakref

import pytest
from pydantic import BaseModel

from lmfe_heal import (
    CharacterLevelParser,
    FreeTextParser,
    JsonSchemaParser,
    LMFormatEnforcerException,
    Matcher,
    RegexParser,
    RepeatParser,
    SequenceParser,
    SpecialToken,
    StringParser,
    ThinkingParser,
    ToolCallParser,
    UnionParser,
    UsageError,
    Vocabulary,
    heal,
)
from lmfe_heal import CharacterLevelParserConfig as Config
from lmfe_heal.parsers.public.base import recognizer_of
from tests.drop_in.own_parsers import accepts, after
from tests.parsers.json_schema.random_schemas import random_schema
from tests.support.oracle import Oracle
from tests.support.walking import BYTES, walk

NUMBERS = {"type": "array", "items": {"type": "integer"}}
PAIR = {"type": "object", "properties": {"a": NUMBERS, "b": NUMBERS}, "required": ["b", "a"]}
TOOL = {"name": "größe", "parameters": {"type": "object"}}

EXAMPLES = [
    (JsonSchemaParser(PAIR), '{\n\t"a": [1], "b": []}'),
    (RegexParser(r"(?<=^)é\d\n"), "é1\n"),
    (JsonSchemaParser({"type": "string", "pattern": "^[א-ת]+$"}), '"בג"'),
    (StringParser("é|~"), "é|~"),
    (SequenceParser([StringParser("日"), JsonSchemaParser()]), '日"\\n"'),
    (UnionParser([RegexParser(".", Config(Config().alphabet + "Σ")), StringParser("ab")]), "Σ"),
    (RepeatParser(RegexParser("[ab]"), separator="·"), "a·b"),
    (FreeTextParser("¶"), "so¶"),
    (SpecialToken("<｜x｜>"), "<｜x｜>"),
    (ThinkingParser({"const": "é"}), 'hm</think>\n"é"'),
    (
        ToolCallParser([TOOL], format="hermes"),
        '<tool_call>\n{"name": "größe", "arguments": {}}\n</tool_call>',
    ),
]


def masks_allow(parser, text):
    matcher = Matcher(parser, BYTES)
    for byte in text.encode():
        if byte not in matcher.allowed_tokens():
            return False
        matcher.advance(byte)
    return matcher.can_end()


@pytest.mark.parametrize(("parser", "text"), EXAMPLES, ids=lambda value: type(value).__name__)
def test_each_place_of_each_parser_is_a_parser(parser, text):
    for cut in (0, 1, len(text) // 2, len(text)):
        place, rest = after(parser, text[:cut]), text[cut:]
        for twin in (place, copy.copy(place), copy.deepcopy(place), pickle.loads(pickle.dumps(place))):
            assert isinstance(twin, CharacterLevelParser) and twin.shortcut_key() is None
            assert accepts(twin, rest) and masks_allow(twin, rest) and twin.matches(rest)
        assert masks_allow(SequenceParser([StringParser("<"), place, StringParser(">")]), f"<{rest}>")
        assert heal(list(rest.encode()), BYTES, place, prefill=rest, mode=0).matcher().can_end()


@pytest.mark.parametrize(("parser", "text"), EXAMPLES, ids=lambda value: type(value).__name__)
def test_a_parser_keeps_one_recognizer_and_both_are_freed_by_reference_counts(parser, text):
    parser = pickle.loads(pickle.dumps(parser))
    references = [weakref.ref(parser), weakref.ref(recognizer_of(parser))]
    gc.disable()
    try:
        assert accepts(parser, text) and masks_allow(parser, text)
        assert recognizer_of(parser) is references[1]()
        del parser
        assert [reference() for reference in references] == [None, None]
    finally:
        gc.enable()


def test_a_place_keeps_the_whole_value_a_budget_and_special_tokens():
    place = after(JsonSchemaParser(PAIR), '{"a": [1')
    assert recognizer_of(place).value('], "b": []}') == {"a": [1], "b": []}
    assert Matcher(place, BYTES, max_tokens=len('],"b":[]}')).allowed_tokens() == [ord("]")]
    vocabulary = Vocabulary([b"a", b"<", None, None], eos_token_ids=3, special_tokens={"<x>": 2})
    marked = SequenceParser([StringParser("a"), SpecialToken("<x>")]).add_character("a")
    assert Matcher(marked, vocabulary).allowed_tokens() == [2]


def test_keys_are_equal_only_for_places_that_allow_the_same():
    text = after(JsonSchemaParser({"type": "string"}), '"a')
    assert len({text.cache_key(), text.add_character("b").cache_key()}) == 1
    counted = RegexParser("a{0,300}")
    assert len({after(counted, "a" * size).cache_key() for size in range(20)}) == 20


@pytest.mark.parametrize("parser", [JsonSchemaParser(PAIR), RegexParser("a"), StringParser("a")])
def test_a_character_that_is_not_allowed_raises(parser):
    with pytest.raises(LMFormatEnforcerException, match="'x' is not allowed here; expected") as caught:
        parser.add_character("x")
    assert isinstance(caught.value, ValueError) and caught.value.character == "x"


def test_an_alphabet_narrows_the_list_and_never_the_mask():
    parser = RegexParser("[a-zé]", Config(alphabet="ab1"))
    assert parser.get_allowed_characters() == "ab"
    assert masks_allow(parser, "z") and masks_allow(parser, "é")
    text = after(JsonSchemaParser({"type": "string"}), '"')
    assert set(text.get_allowed_characters()) == {*Config().alphabet, "\\"}
    text.config = Config(alphabet="xΣ")
    assert text.get_allowed_characters() == "xΣ" and masks_allow(text, 'y日"')


def test_without_a_config_nothing_is_capped():
    parser, text = JsonSchemaParser(NUMBERS), f"[{' ' * 96}{'1,' * 50}1]"
    assert vars(parser.config) | {"alphabet": ""} == vars(Config("", 96, False, 0))
    assert masks_allow(parser, text) and accepts(parser, text)


def test_a_config_holds_whenever_it_is_set_and_earlier_matchers_go_on():
    parser = JsonSchemaParser(NUMBERS)
    earlier, place = Matcher(parser, BYTES), after(parser, "[1")
    assert masks_allow(parser, "[1,2,3]") and masks_allow(place, ",2,3]")
    parser.config = place.config = Config(max_json_array_length=2)
    for twin in (parser, pickle.loads(pickle.dumps(parser)), SequenceParser([parser])):
        assert masks_allow(twin, "[1,2]") and not masks_allow(twin, "[1,2,3]") and not twin.matches("[1,2,3]")
    assert masks_allow(place, ",2]") and not masks_allow(place, ",2,3]")
    parser.config.max_json_array_length = 1
    assert not masks_allow(parser, "[1,2]") and not accepts(parser, "[1,2]")
    for byte in b"[1,2,3]":
        earlier.advance(byte)
    assert earlier.can_end()


def test_the_variables_set_only_what_is_unset(monkeypatch):
    monkeypatch.setenv("LMFE_MAX_CONSECUTIVE_WHITESPACES", "1")
    monkeypatch.setenv("LMFE_STRICT_JSON_FIELD_ORDER", "1")
    monkeypatch.setenv("LMFE_MAX_JSON_ARRAY_LENGTH", "1")
    monkeypatch.setenv("LMFE_DEFAULT_ALPHABET", "xé")
    texts = ['{"b":[],"a":[]}', '{"b":  [],"a":[]}', '{"a":[],"b":[]}', '{"b":[1,2],"a":[]}']
    cases = [
        (JsonSchemaParser(PAIR), [True, False, False, False]),
        (JsonSchemaParser(PAIR, max_whitespace=96), [True, True, False, False]),
        (JsonSchemaParser(PAIR, Config(), key_order="any"), [True, False, True, False]),
        (JsonSchemaParser(PAIR, Config(max_json_array_length=20)), [True, False, False, True]),
        (JsonSchemaParser(PAIR, Config("", 12, False)), [True, True, True, False]),
    ]
    any_character = RegexParser(".")
    monkeypatch.undo()
    assert any_character.get_allowed_characters() == cases[0][0].config.alphabet == "xé"
    for parser, expected in cases:
        for twin in (parser, pickle.loads(pickle.dumps(parser))):
            assert twin.config and [masks_allow(twin, text) for text in texts] == expected


@pytest.mark.parametrize(
    "name", ["MAX_CONSECUTIVE_WHITESPACES", "STRICT_JSON_FIELD_ORDER", "MAX_JSON_ARRAY_LENGTH"]
)
def test_a_bad_variable_is_named(monkeypatch, name):
    monkeypatch.setenv(f"LMFE_{name}", "some")
    with pytest.raises(UsageError, match=name):
        JsonSchemaParser()


def test_bad_arguments_are_named():
    with pytest.raises(UsageError, match="max_consecutive_whitespaces"):
        JsonSchemaParser().config = Config(max_consecutive_whitespaces=-1)
    with pytest.raises(UsageError, match="config must be"):
        RegexParser("a", 2)
    with pytest.raises(UsageError, match="two names"):
        JsonSchemaParser(PAIR, json_schema=PAIR)


@pytest.mark.parametrize(
    ("schema", "longest", "too_long"),
    [
        (None, [[1, 2], {"a": [1, 2]}], [{"a": [1, 2, 3]}]),
        ({"items": {"type": "string"}, "uniqueItems": True}, ["a", "b"], ["a", "b", "c"]),
        ({"minItems": 3}, [1, 2, 3], [1, 2, 3, 4]),
        ({"contains": {"const": 9}}, [1, 2, 3, 9], [9, 2, 3]),
        ({"anyOf": [NUMBERS, {"items": {"type": "null"}, "maxItems": 4}]}, [None] * 4, [1, 2, 3]),
        ({"const": [1, 2, 3]}, [1, 2, 3], [1, 2]),
        ({"not": NUMBERS}, [1, 2, None], [1, 2, 3]),
    ],
)
def test_the_array_length_gives_way_only_to_the_schema(schema, longest, too_long):
    parser = JsonSchemaParser(schema, Config(max_json_array_length=2))
    assert parser.matches(json.dumps(longest)) and not parser.matches(json.dumps(too_long))


def test_a_longer_array_in_the_prompt_may_only_close():
    parser = JsonSchemaParser(NUMBERS, Config(max_json_array_length=2, max_consecutive_whitespaces=1))
    healed = heal(list(b"[1,2,3,4 "), BYTES, parser, mode=0)
    assert bytes(healed.matcher().allowed_tokens()).strip() == b"]"


def test_the_order_holds_for_a_type_for_text_and_across_references():
    class Record(BaseModel):
        note: str = ""
        b: int
        a: int

    config, registry = Config(force_json_field_order=True), {"urn:pair": PAIR}
    typed = JsonSchemaParser(Record, config)
    assert typed.matches('{"b":1,"a":1,"note":""}') and not typed.matches('{"note":"","b":1,"a":1}')
    for schema in (json.dumps(PAIR), {"$ref": "urn:pair"}):
        parser = JsonSchemaParser(schema, config, registry=registry)
        assert parser.matches('{"b":[],"a":[]}') and not parser.matches('{"a":[],"b":[]}')
    assert list(PAIR["properties"]) == ["a", "b"]


@pytest.mark.parametrize("seed", range(30))
def test_under_a_config_outputs_are_valid_and_never_stuck(seed):
    chance = random.Random(seed)
    schema, config = random_schema(chance), Config("", 1, True, chance.randint(1, 2))
    try:
        parser = JsonSchemaParser(schema, config, require_all_keys=seed % 3 == 0)
    except LMFormatEnforcerException:
        with pytest.raises(LMFormatEnforcerException):
            JsonSchemaParser(schema)
        return
    text = walk(parser, BYTES, chance, steps=60)
    assert text is None or Oracle(schema).accepts(text)
    matcher, text = Matcher(parser, BYTES, max_tokens=40), b""
    while (token := chance.choice(matcher.allowed_tokens())) != 256:
        matcher.advance(token)
        text += bytes([token])
    assert Oracle(schema).accepts(text)


class Tagged(SequenceParser):
    def __init__(self, tag):
        self._tag = tag
        super().__init__([StringParser(tag), JsonSchemaParser(NUMBERS)])


class OnlyObjects(JsonSchemaParser):
    def get_allowed_characters(self):
        return "{"


def test_a_subclass_keeps_its_members_and_its_overrides_hold():
    tagged = pickle.loads(pickle.dumps(Tagged("n=")))
    assert type(tagged) is Tagged and tagged._tag == "n=" and masks_allow(tagged, "n=[1]")
    for parser in (OnlyObjects(), pickle.loads(pickle.dumps(OnlyObjects())), UnionParser([OnlyObjects()])):
        assert (
            masks_allow(parser, '{"a":[1]}') and not masks_allow(parser, "[1]") and not parser.matches("[1]")
        )
    assert heal(list(b'So {"a'), BYTES, OnlyObjects()).prefill == '{"a'
