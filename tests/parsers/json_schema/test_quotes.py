"""Quotes, against a list of all the runs of a source that was made by brute force."""

import gc
import json
import pickle
import random
import re
import unicodedata
import weakref
from functools import partial
from typing import Annotated

import jsonschema
import pytest
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from lmfe_heal import (
    GrammarParser,
    JsonSchemaParser,
    LimitError,
    Limits,
    Matcher,
    PrefillError,
    Quote,
    RepeatParser,
    SchemaError,
    SequenceParser,
    StringParser,
    ThinkingParser,
    UnionParser,
    UsageError,
    Vocabulary,
    heal,
)
from lmfe_heal.parsers.combinators.combined import CombinedRecognizer
from lmfe_heal.parsers.combinators.leaves import Literal
from lmfe_heal.parsers.combinators.nodes import Group
from lmfe_heal.parsers.combinators.raw_quote import RawQuote
from lmfe_heal.parsers.json_schema.quotes.source import Source
from lmfe_heal.parsers.public.base import recognizer_of
from lmfe_heal.parsers.regex.language import ANY
from tests.support.budgets import needed, spend
from tests.support.walking import BYTES, walk

QUOTE = {"type": "string", "x-quote": True}
UNITS = ["a", "ab", "b", "c0", "12", "é", "e\u0301", "中", "文", "😀", *' ,."\\\n/\x01']
INVOICE = 'Invoice 12 from Café "Zoë" GmbH,\nBerlin: 44,30 EUR. 北京市朝阳区 C:\\invoices'


def is_cut(source, at):
    def is_in_word(char):
        return (char.isalnum() or unicodedata.combining(char)) and "CJK" not in unicodedata.name(char, "")

    if at in (0, len(source)):
        return True
    return not unicodedata.combining(source[at]) and not all(map(is_in_word, source[at - 1 : at + 1]))


def quotes_of(source, **keywords):
    cuts = [at for at in range(len(source) + 1) if is_cut(source, at)]
    runs = {source[start:end] for start in cuts for end in cuts if start < end}
    return set(filter(jsonschema.Draft202012Validator(keywords).is_valid, runs))


def random_source(chance, size):
    return "".join(chance.choices(UNITS, k=size))


def vocabulary_for(source, chance):
    """Every byte, and tokens that start and stop anywhere in the source's spellings and around them."""
    pieces = set()
    for ensure_ascii in (True, False):
        body = json.dumps(source, ensure_ascii=ensure_ascii)[1:-1].encode()
        for _ in range(100):
            start = chance.randrange(len(body))
            before = chance.choice([b"", b"", b"", b'"', b'","', b'":"'])
            after = chance.choice([b"", b"", b'"', b'",', b'"]', b'"}', b'","a', b"\\"])
            pieces.add(before + body[start : start + chance.choice([1, 2, 3, 5, 8, 60])] + after)
    pieces = [*sorted(pieces | {bytes([byte]) for byte in range(256)}), None]
    return Vocabulary(pieces, eos_token_ids=[len(pieces) - 1])


NARROWINGS = [
    {},
    {"minLength": 3},
    {"maxLength": 4},
    {"minLength": 2, "maxLength": 3},
    {"pattern": r"^[a-c0-9]+(?![\s\S])"},
    {"pattern": "b.*[,.]", "maxLength": 9},
    {"pattern": r"^(?:[^a][^a])*(?![\s\S])"},
    {"not": {"enum": ["a", " ", ",", "ab", "a "]}, "maxLength": 2},
]


@pytest.mark.parametrize("keywords", NARROWINGS, ids=str)
def test_just_the_runs_of_the_source_are_allowed_and_every_start_can_be_finished(keywords):
    chance = random.Random(str(keywords))
    for size in (3, 12, 36):
        source = random_source(chance, size)
        expected = quotes_of(source, **keywords)
        if not expected:
            with pytest.raises(SchemaError, match="source has no text"):
                JsonSchemaParser(QUOTE | keywords, source=source)
            continue
        start = recognizer_of(JsonSchemaParser(QUOTE | keywords, source=source)).start()
        starts = {quote[:size] for quote in expected for size in range(len(quote) + 1)}
        runs = {source[first:past] for past in range(len(source) + 1) for first in range(past + 1)}
        for text in runs | {text + "b" for text in expected}:
            spelled = json.dumps(text, ensure_ascii=chance.random() < 0.3).encode()
            assert bool(start.feed(spelled[:-1])) == (text in starts), (source, text)
            assert bool(start.feed(spelled)) == (text in expected), (source, text)


def strings_in(data):
    members = [*data, *data.values()] if isinstance(data, dict) else data if isinstance(data, list) else ()
    return [data] if isinstance(data, str) else [text for member in members for text in strings_in(member)]


SHORT = QUOTE | {"maxLength": 2}
PLACES = {
    "alone": QUOTE,
    "long": QUOTE | {"minLength": 45},
    "list": {"type": "array", "items": QUOTE | {"pattern": "[ab]"}, "minItems": 2},
    "set": {"type": "array", "items": SHORT, "uniqueItems": True, "minItems": 4},
    "set of lists": {
        "type": "array",
        "items": {"type": "array", "items": SHORT, "minItems": 1, "maxItems": 2},
        "uniqueItems": True,
        "minItems": 3,
    },
    "union": {
        "type": "array",
        "items": {"anyOf": [SHORT, QUOTE | {"pattern": "^a"}, {"const": "k"}, {"type": "null"}]},
        "uniqueItems": True,
        "minItems": 2,
    },
    "objects": {
        "anyOf": [
            {"type": "object", "properties": {"k": QUOTE, "n": {"const": 1}}, "required": ["k", "n"]},
            {"type": "object", "properties": {"k": {"type": "string", "pattern": "^k$"}}, "required": ["k"]},
        ]
    },
    "keys": {"type": "object", "propertyNames": SHORT, "additionalProperties": SHORT, "minProperties": 2},
}


@pytest.mark.parametrize("name", PLACES)
def test_masks_are_exact_and_outputs_valid_wherever_a_string_stands(name):
    chance = random.Random(name)
    source = "a " + random_source(chance, 50)
    parser = JsonSchemaParser(PLACES[name], source=source, max_whitespace=0)
    vocabulary, quotes = vocabulary_for(source, chance), quotes_of(source) | {"k", "n"}
    texts = [walk(parser, vocabulary, chance, check_masks=True, steps=40) for _ in range(2)]
    make = partial(Matcher, parser, vocabulary)
    for spare in (0, 4, 20):
        budget = needed(make) + spare
        texts.append(spend(make(max_tokens=budget), vocabulary, chance, budget, lean=0.3))
    for data in map(json.loads, filter(None, texts)):
        jsonschema.validate(data, PLACES[name])
        assert quotes.issuperset(strings_in(data)), data


@pytest.mark.parametrize("sequel", ["\n.", " ,", "é", '"'])
def test_a_quote_as_raw_text_may_end_wherever_what_follows_may_start(sequel):
    chance = random.Random(sequel)
    source = random_source(chance, 50)
    quotes = Source.of(source).quotes(ANY, 1, None)
    parser = CombinedRecognizer(Group([RawQuote(quotes), Literal(sequel)]))
    expected, data = quotes_of(source), (source + sequel).encode()
    for first, past in (sorted(chance.sample(range(len(source) + 1), 2)) for _ in range(60)):
        assert parser.matches((source[first:past] + sequel).encode()) == (source[first:past] in expected)
    pieces = {data[at : at + size] for at in range(len(data)) for size in (1, 2, 4, 60)}
    pieces = [*sorted(pieces | {piece + end for piece in pieces for end in (sequel.encode(), b"\\")}), None]
    vocabulary = Vocabulary([*BYTES.pieces[:256], *pieces], eos_token_ids=[255 + len(pieces)])
    texts = [walk(parser, vocabulary, chance, check_masks=True, steps=15) for _ in range(3)]
    texts.append(spend(Matcher(parser, vocabulary, max_tokens=4), vocabulary, chance, 4))
    assert all(parser.value(text.decode())[0] in expected for text in filter(None, texts))


def test_only_a_prompt_may_escape_a_plain_character():
    parser = JsonSchemaParser(Quote, source="Weber/Zoë")
    assert recognizer_of(parser).start().feed(b'"W\\') is None
    assert parser.matches(r'"Weber\/Zo\u00EB"') and parser.parse(r'"W\u0065ber"') == "Weber"


def test_a_set_is_used_up():
    schema = {"type": "array", "items": QUOTE, "uniqueItems": True}
    quotes = sorted(quotes_of("a b a"))
    start = recognizer_of(JsonSchemaParser(schema, source="a b a")).start()
    for last in quotes:
        state = start.feed(json.dumps([quote for quote in quotes if quote != last])[:-1].encode() + b',"')
        assert [quote for quote in quotes if state.feed(quote.encode())] == [
            quote for quote in quotes if last.startswith(quote)
        ]
        assert not state.feed(f'{last}",'.encode()) and state.feed(f'{last}"]'.encode()).can_end()
    with pytest.raises(SchemaError):
        JsonSchemaParser(schema | {"minItems": len(quotes) + 1}, source="a b a")


@pytest.mark.parametrize(
    ("source", "allowed", "refused"),
    [
        ("Привет, мир", ["Привет", "мир"], ["Прив", "ир"]),
        ("東京タワーはiPhoneで", ["京", "タワ", "iPhone"], ["Phone"]),
        ("กรุงเทพมหานคร", ["เทพ", "กรุง"], ["กร"]),
        ("नमस्ते दुनिया 서울에서", ["नमस्ते", "서울에서"], ["नमस", "서울"]),
        ("snake_case don't 3.14 ❤️ok", ["don", "14", "❤️", "ok"], ["snake", "4", "❤", ""]),
    ],
)
def test_words_are_whole_in_scripts_that_have_spaces(source, allowed, refused):
    parser = JsonSchemaParser(Quote, source=source)
    assert [text for text in allowed + refused if parser.matches(json.dumps(text))] == allowed


class Line(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True)

    amount: Annotated[Quote, Field(pattern=r"^\d+,\d\d$")]
    note: str = ""


class Invoice(BaseModel):
    vendor: Quote = Field(max_length=20)
    email: Annotated[Quote, Field(pattern="@")] | None = None
    places: set[Quote] = set()
    lines: list[Line] = []


def test_a_model_and_the_spans_of_its_quotes():
    assert TypeAdapter(Quote).json_schema() == QUOTE
    parser = pickle.loads(pickle.dumps(JsonSchemaParser(Invoice, source=INVOICE)))
    data = {"vendor": 'Café "Zoë"', "email": None, "places": ["北京", "invoices"]}
    text = json.dumps(data | {"lines": [{"amount": "44,30", "note": "EUR"}]})
    assert parser.matches(text) and parser.parse(text).lines[0].amount == "44,30"
    spans = recognizer_of(parser).spans(text)
    assert {pointer: INVOICE[start:end] for pointer, (start, end) in spans.items()} == {
        "/vendor": 'Café "Zoë"',
        "/places/0": "北京",
        "/places/1": "invoices",
        "/lines/0/amount": "44,30",
    }
    assert not parser.matches(text.replace("44,30", "44,3"))
    assert recognizer_of(parser).start().feed(b'{"email": "') is None


def test_the_span_is_the_first_place_of_whole_words():
    assert recognizer_of(JsonSchemaParser(Quote, source="cats, a cat, a cat")).spans('"cat"') == {"": (8, 11)}


def test_a_quote_and_a_source_need_each_other():
    for use in (lambda parser: parser.matches("{}"), lambda parser: Matcher(parser, BYTES)):
        for parser in (JsonSchemaParser(Invoice), ThinkingParser(Invoice)):
            with pytest.raises(UsageError, match="source="):
                use(parser)
    with pytest.raises(UsageError, match="nothing quotes it"):
        JsonSchemaParser({"type": "string"}, source=INVOICE)
    for source, words in ((b"text", "must be a str"), ("a\ud800", "surrogate")):
        with pytest.raises(UsageError, match=words):
            JsonSchemaParser(Invoice, source=source)
    with pytest.raises(SchemaError, match="source has no text") as caught:
        JsonSchemaParser(Invoice, source="")
    assert caught.value.pointer == "/properties/vendor"
    with pytest.raises(LimitError, match="max_source_length"):
        JsonSchemaParser(Invoice, source=INVOICE, limits=Limits(max_source_length=10))


@pytest.mark.parametrize(
    ("combine", "layout"),
    [
        (lambda part: SequenceParser([StringParser("="), part]), "={}"),
        (lambda part: UnionParser([StringParser("none"), part]), "{}"),
        (lambda part: RepeatParser(StringParser("."), separator=part), ".{}."),
        (lambda part: ThinkingParser(RepeatParser(part, separator=";")), "Hm.</think>{}"),
        (lambda part: ThinkingParser(Quote), "Hm.</think>{}"),
        (lambda part: GrammarParser('start: "=" @part', parsers={"part": part}), "={}"),
    ],
)
def test_a_source_passes_through_combinators(combine, layout):
    open_ended = recognizer_of(combine(JsonSchemaParser(Quote)))
    for source, other in (("tea", "milk"), ("milk", "tea")):
        parser = pickle.loads(pickle.dumps(open_ended.with_source(source)))
        assert parser.matches(layout.format(f'"{source}"').encode())
        assert not parser.matches(layout.format(f'"{other}"').encode())


def test_sources_share_what_holds_no_quote_and_go_without_a_collection():
    address = {"type": "object", "properties": {"city": {"enum": ["Oslo"]}}, "required": ["city"]}
    schema = {"properties": {"name": QUOTE, "address": address, "more": {"$ref": "#"}}, "type": "object"}
    text = '{"address": {"city": "Oslo"}, "more": {"name": "%s"}}'
    gc.collect()
    gc.disable()
    try:
        # Parsers share a source by its text, so no other test may have this one.
        sources = ("Ada, to be freed", "Alan")
        first, second = (recognizer_of(JsonSchemaParser(schema, source=source)) for source in sources)
        assert first.matches((text % "Ada").encode())
        mine, theirs = (each.graph.root.keywords["properties"]["address"] for each in (first, second))
        assert mine is theirs
        source = weakref.ref(first._source)
        del first
        assert source() is None
    finally:
        gc.enable()
    assert second.matches((text % "Alan").encode()) and not second.matches((text % "Ada").encode())


def test_a_real_vocabulary_heals_a_prompt_that_stops_in_a_quote(vocabulary):
    parser, chance = JsonSchemaParser(Invoice, source=INVOICE, max_whitespace=1), random.Random(0)
    quotes = quotes_of(INVOICE)
    for prefill in ('{"vendor": "', '{"vendor": "Berl', '{"vendor": "Caf\\u00'):
        healed = heal(f"Read it.\n{prefill}", vocabulary, parser)
        text = spend(healed.matcher(max_tokens=12), vocabulary, chance, 12)
        prompt = b"".join([vocabulary.pieces[token] or b"" for token in healed.input_ids])
        value = Invoice.model_validate_json(re.sub(rb"(?s).*?\n", b"", prompt + text, count=1))
        assert quotes.issuperset([value.vendor, *value.places])
    with pytest.raises(PrefillError):
        heal('{"vendor": "Paris', vocabulary, parser, prefill='{"vendor": "Paris')
