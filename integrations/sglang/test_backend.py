"""The backend as SGLang's scheduler makes and drives it, with no model."""

import json
import random
import re
from unittest.mock import patch

import jsonschema
import pytest
import torch
from sglang.srt.constrained.base_grammar_backend import InvalidGrammarObject, create_grammar_backend
from sglang.srt.entrypoints.openai.protocol import Tool
from sglang.srt.function_call.function_call_parser import FunctionCallParser
from sglang.srt.plugins import load_plugins
from sglang.srt.runtime_context import get_context
from sglang.srt.sampling.grammar_mask import build_grammar_mask, traverse_tree
from transformers import AutoTokenizer

from lmfe_heal import Matcher, UsageError
from lmfe_heal.integrations.versions import EngineVersionError

WIDTH, END = 49152 + 128, 2
PAIR = {
    "type": "object",
    "properties": {
        "s": {"enum": ["x", "y z"]},
        "n": {"type": "array", "prefixItems": [{"type": "boolean"}], "items": False},
    },
    "required": ["s", "n"],
}


@pytest.fixture(scope="module")
def tokenizer(model_folder):
    tokenizer = AutoTokenizer.from_pretrained(model_folder)
    tokenizer.add_tokens(["<think>", "</think>", "<tool_call>", "</tool_call>"], special_tokens=True)
    return tokenizer


def create(tokenizer, **options):
    load_plugins()
    with get_context().override_server_args(grammar_backend="lmfe-heal", **options) as arguments:
        return create_grammar_backend(arguments, tokenizer, WIDTH, {END})


@pytest.fixture(scope="module")
def backend(tokenizer):
    return create(tokenizer)


def compiled(backend, kind, text, *, reasoning=False):
    """A copy from the cache, as a second request gets."""
    key = kind, text if isinstance(text, str) else json.dumps(text)
    value, is_cached = backend.get_cached_or_future_value(key, reasoning)
    if not is_cached:
        backend.set_cache(key, value.result().copy())
    return backend.get_cached_or_future_value(key, reasoning)[0]


def masked(grammars):
    logits = torch.zeros(len(grammars), WIDTH)
    build_grammar_mask(grammars, vocab_size=WIDTH, device="cpu").apply(logits)
    return [set(torch.nonzero(row == 0).flatten().tolist()) for row in logits]


def random_output(grammar, tokenizer, seed):
    """It ends as soon as it may, and avoids whitespace."""
    rng, tokens = random.Random(seed), []
    while END not in (allowed := masked([grammar])[0]):
        drawn = rng.sample(sorted(allowed), min(len(allowed), 30))
        tokens.append(min(drawn, key=lambda token: tokenizer.decode([token]).isspace()))
        grammar.accept_token(tokens[-1])
    grammar.accept_token(END)
    assert grammar.is_terminated()
    return tokenizer.decode(tokens)


@pytest.mark.parametrize("seed", range(3))
def test_each_kind_of_constraint(backend, tokenizer, seed):
    def write(kind, text):
        return random_output(compiled(backend, kind, text), tokenizer, seed)

    jsonschema.validate(json.loads(write("json", PAIR)), PAIR)
    assert re.fullmatch("(?!a)[a-c]{3}é", write("regex", "(?!a)[a-c]{3}é"))
    assert write("ebnf", 'root ::= "(" [ab] ")"') in ("(a)", "(b)")
    assert write("ebnf", 'start: "[" /[ab]/ "]"') in ("[a]", "[b]")


def test_any_json_value(backend, tokenizer):
    grammar = compiled(backend, "json", "$$ANY$$")
    assert not grammar.try_accept_tokens(tokenizer.encode("[1,]"))
    assert grammar.try_accept_tokens([*tokenizer.encode('[1, {"a": null}]'), END])


@pytest.mark.parametrize("model", ["qwen", "qwen3_coder", "glm47"])
def test_sglang_reads_the_calls_that_its_own_tags_allow(tokenizer, model):
    tools = [Tool(type="function", function={"name": "f", "parameters": PAIR, "strict": True})]
    reader = FunctionCallParser(tools, model)
    kind, tag = reader.get_structure_constraint("required", parallel_tool_calls=False)
    assert kind == "structural_tag"
    grammar = compiled(create(tokenizer), kind, tag.model_dump_json(by_alias=True))
    assert type(grammar).__module__.startswith("lmfe_heal")
    _, [call] = reader.parse_non_stream(random_output(grammar, tokenizer, 0))
    jsonschema.validate(json.loads(call.parameters), PAIR)


def test_a_batch_with_a_free_row_and_a_tag_that_goes_to_xgrammar(backend, tokenizer):
    tag = {"type": "tag", "begin": "7", "content": {"type": "any_text", "max_chars": 1}, "end": "."}
    theirs = compiled(backend, "structural_tag", {"type": "structural_tag", "format": tag})
    ours, [seven], [eight] = compiled(backend, "regex", "8"), tokenizer.encode("7"), tokenizer.encode("8")
    assert masked([ours, None, theirs]) == [{eight}, set(range(WIDTH)), {seven}]
    assert masked([theirs, ours]) == [{seven}, {eight}]


def test_a_tree_of_drafts_gets_its_masks_and_is_rolled_back(backend, tokenizer):
    grammar = compiled(backend, "regex", "1(23|45)")
    one, two, three, four, five = tokenizer.encode("12345")
    grammar.accept_token(one)
    # The root has the children 2, 4 and 5, and 2 is followed by 3 and the end.
    drafts, children, siblings = (
        [one, two, four, five, three, END],
        [1, 4, -1, -1, 5, -1],
        [-1, 2, 3, -1, -1, -1],
    )
    mask, logits = grammar.allocate_vocab_mask(WIDTH, 6, "cpu"), torch.zeros(6, WIDTH)
    traverse_tree(*map(torch.tensor, (children, siblings, drafts)), grammar, mask, WIDTH)
    grammar.apply_vocab_mask(logits, mask)
    rows = [torch.nonzero(logits[row] == 0).flatten().tolist() for row in (0, 1, 2, 4)]
    assert rows == [[two, four], [three], [five], [END]]
    assert masked([grammar]) == [{two, four}] and not grammar.is_terminated()


def test_reasoning_comes_first_and_can_be_rolled_back_into(tokenizer):
    backend, seven = create(tokenizer, reasoning_parser="deepseek-r1"), tokenizer.encode("7")
    assert masked([compiled(backend, "regex", "7")]) == [{*seven}]
    grammar = compiled(backend, "regex", "7", reasoning=True)
    for token in tokenizer.encode("<think>Hm.</think>"):
        assert token in masked([grammar])[0]
        grammar.accept_token(token)
    assert masked([grammar]) == [{*seven}]
    grammar.accept_token(*seven)
    grammar.rollback(2)
    assert len(masked([grammar])[0]) > 49000
    grammar.accept_token(*tokenizer.encode("</think>"))
    assert masked([grammar]) == [{*seven}]


def test_strict_thinking_ends_the_reasoning_at_its_budget(tokenizer):
    backend = create(tokenizer, reasoning_parser="qwen3", enable_strict_thinking=True)
    grammar = backend.init_strict_reasoning_grammar(True)
    grammar.max_think_tokens = 1
    for token in tokenizer.encode("<think>a"):
        grammar.accept_token(token)
    assert masked([grammar]) == [{*tokenizer.encode("</think>")}]


def test_an_answer_can_be_framed_by_special_tokens(backend, tokenizer):
    def frame(content):
        elements = [{"type": "token", "token": tokenizer.encode("</think>")[0]}, content]
        return {"type": "structural_tag", "format": {"type": "sequence", "elements": elements}}

    for kind, text in (("json", '{"const": 7}'), ("regex", "7"), ("ebnf", 'start: "7"')):
        framed = backend.compile_framed_grammar(compiled(backend, kind, text), frame)
        assert re.fullmatch(r"</think>\s*7", random_output(framed, tokenizer, 0))


def test_the_servers_whitespace_options(tokenizer):
    compact = create(tokenizer, constrained_json_disable_any_whitespace=True)
    assert not compiled(compact, "json", PAIR).try_accept_tokens(tokenizer.encode('{"s": '))
    short = compiled(create(tokenizer, constrained_json_max_whitespace_cnt=1), "json", PAIR)
    assert short.try_accept_tokens(tokenizer.encode('{"s": ')) and not short.try_accept_tokens(
        tokenizer.encode(" ")
    )
    with pytest.raises(UsageError, match="whitespace pattern"):
        create(tokenizer, constrained_json_whitespace_pattern=" ?")


@pytest.mark.parametrize(
    ("kind", "text"),
    [("json", '{"type": "text"}'), ("regex", "("), ("ebnf", "a b"), ("structural_tag", "{}")],
)
def test_a_bad_constraint_is_invalid_with_its_reason(backend, kind, text):
    grammar = compiled(backend, kind, text)
    assert isinstance(grammar, InvalidGrammarObject) and grammar.error_message.startswith("lmfe-heal: ")


def test_a_fault_in_a_mask_raises_from_the_next_token(backend):
    grammar = compiled(backend, "regex", "a*")
    with patch.object(Matcher, "fill_bitmask", side_effect=MemoryError("too much")):
        [[token]] = masked([grammar])
    with pytest.raises(ValueError, match="too much"):
        grammar.accept_token(token)


def test_another_version_is_refused_only_when_it_chooses_us(tokenizer):
    with patch("importlib.metadata.version", lambda name: "2.0.0"), pytest.raises(EngineVersionError):
        create(tokenizer)
