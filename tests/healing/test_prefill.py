import itertools
import json
import random

import pytest
from tokenizers import Tokenizer, normalizers

from lmfe_heal import JsonSchemaParser, PrefillError, RegexParser, UsageError, Vocabulary, heal
from lmfe_heal.healing import prefill
from lmfe_heal.healing.prefill import LOOK_BACK, find_prefill, may_be_mid_document
from lmfe_heal.parsers.public.base import recognizer_of
from tests.healing.support import MODES, can_write, encode, spell
from tests.support import sources

OBJECT, ARRAY, ANY = (JsonSchemaParser(schema) for schema in ({"type": "object"}, {"type": "array"}, None))
PROSE = [
    "",
    "Answer: ",
    'Like {"a": 1} or [1, 2]. ',
    'Like {"a": "{", "b": "["} then ',
    'Like [{"a": "{"}, ...] then ',
    'He is 5" tall, {see [1] and [x ',
    'Start with "{" please: ',
    'Start with "[" or "{". ',
    'Say "open with {" and go: ',
    'An unclosed {"quote\n',
    'def f(): return {"a": x[0]}\n```json\n',
]


@pytest.mark.parametrize("prose", PROSE)
def test_prose_before_the_document_is_left_alone(prose):
    document = '{"a": ["{", "[\\"", {"b": -1.5e+3}, [], {}, true],\r\n " c": "\\u00e9 }", "d": null}'
    for parser, text in ((OBJECT, document), (ANY, document), (ARRAY, f"[{document}, false]")):
        for cut in range(len(text)):
            assert find_prefill(prose + text[:cut], recognizer_of(parser)) == text[:cut]
        assert find_prefill(prose + text, recognizer_of(parser)) == ""


def test_random_documents_are_found_at_every_cut():
    def value(depth):
        kind = rng.randrange(4 if depth else 2)
        if kind < 2:
            return rng.choice([0, -12.5e-9, True, None]) if kind else string()
        items = [value(depth - 1) for _ in range(rng.randrange(4))]
        return items if kind == 2 else {string(): item for item in items}

    def string():
        return "".join(rng.choices('{}[]",:\\ \n1é', k=rng.randrange(5)))

    rng = random.Random(0)
    for _ in range(150):
        example, text = (json.dumps([value(3)], indent=rng.choice([None, 1])) for _ in range(2))
        for cut in range(len(text)):
            assert find_prefill(f"{example} {text[:cut]}", recognizer_of(ANY)) == text[:cut]


@pytest.mark.parametrize(
    ("text", "parser", "found"),
    [
        ('[{"a": 1}, {"a": ', OBJECT, '{"a": '),
        ('{"a": [1, ', ARRAY, "[1, "),
        ('Use ["a or b: {', OBJECT, "{"),
        ('{ {"a"', OBJECT, '{"a"'),
        ('{"a": 01', OBJECT, ""),
        ('{"a": tx', OBJECT, ""),
        ('{"a": "\\x', OBJECT, ""),
        ('{"a": 1,}', OBJECT, ""),
        ('{"a": 1', JsonSchemaParser({"type": "string"}), ""),
        ('{"a": 1', RegexParser(".*"), ""),
        ('{"a": 1', None, ""),
    ],
)
def test_only_unfinished_json_with_the_parsers_root_counts(text, parser, found):
    assert find_prefill(text, parser and recognizer_of(parser)) == found


@pytest.mark.parametrize("unit", ["[", '["', '{"[', '["[",', '{"a":', '[ "\\'])
def test_the_search_is_linear(unit, monkeypatch):
    class Counting:
        def match(self, text, position):
            reads.append(position)
            return pattern.match(text, position)

    reads, pattern, text = [], prefill._LEXEME, unit * 2000 + "\n!"
    monkeypatch.setattr(prefill, "_LEXEME", Counting())
    assert find_prefill(text, recognizer_of(ANY)) == ""
    assert len(reads) < 2 * len(text)


@pytest.mark.parametrize(
    "items", [[{"name": "a, b"}] * (LOOK_BACK // 10), ['so, "é" \\ ' * (LOOK_BACK // 5)]]
)
def test_a_document_longer_than_the_look_back_is_found(gpt2, items):
    text = json.dumps({"items": items})[:-6]
    for prompt in (f"So: {text}", encode(gpt2, f"So: {text}")):
        assert heal(prompt, gpt2, OBJECT).prefill == text


@pytest.mark.parametrize("row", ["1,2.5,3\n", '"a","b, c",7\r\n', "1, ", "Ada,1815\n", '{"a": 1}\n', "word "])
def test_a_long_prompt_with_no_open_document_has_no_prefill(gpt2, row):
    text = "Data:\n" + row * (5 * LOOK_BACK // len(row))
    for prompt in (text, encode(gpt2, text)):
        assert heal(prompt, gpt2, ANY).prefill == ""
    assert heal(text + '{"a', gpt2, ANY).prefill == '{"a'


def test_every_window_of_a_document_may_be_inside_one():
    rng = random.Random(0)
    for _ in range(40):
        strings = ["".join(rng.choices('"\\\n xé{', k=6)) for _ in range(3)]
        text = json.dumps({"a": [*strings, -1.5e30, True, False, None]}, indent=rng.choice([None, 1]))
        for start, end in itertools.combinations(range(len(text)), 2):
            assert may_be_mid_document(text[start:end]) or '"' not in text[start:end], text[start:end]
    assert not may_be_mid_document('Some "prose".\nMore prose.')


def test_a_prefill_may_be_named_or_turned_off(vocabulary):
    healed = heal("Call 555-0", vocabulary, RegexParser(r"\d{3}-\d{4}"), prefill="555-0")
    assert can_write(healed.matcher(), vocabulary, healed.pending + b"199")
    healed = heal('So {"a": ', vocabulary, OBJECT, prefill="")
    assert healed.prefill == "" and can_write(healed.matcher(), vocabulary, healed.pending + b"{}")
    for wrong in ("556-0", None):
        with pytest.raises(UsageError, match="prefill"):
            heal("Call 555-0", vocabulary, RegexParser(".*"), prefill=wrong)


def test_a_rejected_prefill_says_where_and_why(gpt2):
    parser = JsonSchemaParser({"type": "object", "properties": {"é": {"type": "boolean"}}})
    with pytest.raises(PrefillError) as caught:
        heal('So {"é": 12', gpt2, parser)
    assert (caught.value.prefill, caught.value.offset) == ('{"é": 12', 6)
    assert "'t'" in caught.value.expected


@pytest.mark.parametrize("log", ['{"level": "err', '{"level": "error", "tags": [\n', "[" * 5000])
def test_a_cut_off_log_that_is_taken_for_the_output_says_how_to_go_on(gpt2, log):
    parser, prompt = JsonSchemaParser({"anyOf": [{"const": {"ok": 1}}, {"const": [1]}]}), f"The log: {log}"
    with pytest.raises(PrefillError, match='prefill=""'):
        heal(prompt, gpt2, parser)
    assert heal(prompt, gpt2, parser, prefill="").prefill == ""


def test_a_special_token_is_a_barrier(smollm2):
    text = '{"a": "x<|im_end|>y'
    assert heal(text, smollm2, OBJECT).prefill == text
    healed = heal(text, smollm2, OBJECT, mode=0, special_tokens=True)
    assert healed.prefill == heal(healed.input_ids, smollm2, OBJECT).prefill == ""


@pytest.mark.parametrize("mode", MODES)
def test_ids_may_end_inside_a_character(vocabulary, mode):
    ids = encode(vocabulary, 'So {"a": "x🦩')[:-1]
    written = spell(vocabulary, ids).partition(b"x")[2]
    assert 0 < len(written) < 4
    healed = heal(ids, vocabulary, OBJECT, mode=mode)
    assert healed.prefill == '{"a": "x'
    assert not can_write(healed.matcher(), vocabulary, healed.pending + b'"}')
    assert can_write(healed.matcher(), vocabulary, healed.pending + '🦩"}'.encode()[len(written) :])


@pytest.mark.parametrize("mode", MODES)
def test_an_added_space_is_pending_but_no_prefill(mistral, mode):
    for prompt in ("[", encode(mistral, "[")):
        healed = heal(prompt, mistral, ARRAY, mode=mode)
        assert (spell(mistral, healed.input_ids) + healed.pending, healed.prefill) == (b" [", "[")
        assert can_write(healed.matcher(), mistral, healed.pending + b"]")


def test_a_tokenizer_that_normalises_keeps_the_users_prefill():
    tokenizer = Tokenizer.from_pretrained(sources.GPT2)
    tokenizer.normalizer = normalizers.NFC()
    vocabulary, text = Vocabulary.from_tokenizer(tokenizer, eos_token_ids=[50256]), '{"a": "cafe\u0301'
    for healed in (
        heal(text, vocabulary, OBJECT),
        heal(encode(vocabulary, text), vocabulary, OBJECT, prefill=text),
    ):
        assert healed.prefill == text
        assert spell(vocabulary, healed.input_ids) + healed.pending == '{"a": "café'.encode()
