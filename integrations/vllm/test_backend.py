"""Standard requests under our scheduler, on a model with random weights."""

import json
import re
from unittest.mock import patch

import jsonschema
import pytest
from vllm import SamplingParams
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionToolsParam
from vllm.exceptions import VLLMValidationError
from vllm.reasoning.basic_parsers import BaseThinkingReasoningParser
from vllm.sampling_params import StructuredOutputsParams
from vllm.tool_parsers.structural_tag_registry import get_model_structural_tag
from vllm.v1.core.sched.async_scheduler import AsyncScheduler

from integrations.vllm import engines
from lmfe_heal import Matcher
from lmfe_heal.serving.grammar import Grammar

SCHEDULER = "lmfe_heal.integrations.vllm.Scheduler"
PAIR = {
    "type": "object",
    "properties": {"b": {"type": "boolean"}, "a": {"enum": [1, 2], "not": {"const": 1}}},
    "required": ["a", "b"],
}


@pytest.fixture(scope="module")
def llm(tiny_folder):
    return engines.start(tiny_folder, scheduler_cls=SCHEDULER)


def asking(settings=None, **outputs):
    settings = {"temperature": 0, "max_tokens": 60, **(settings or {})}
    return SamplingParams(
        **settings, structured_outputs=StructuredOutputsParams(**outputs) if outputs else None
    )


def generate(llm, *params, prompt="a"):
    requests = llm.generate([prompt] * len(params), list(params), use_tqdm=False)
    return [output for request in requests for output in request.outputs]


def test_each_kind_in_one_batch_beside_other_requests(llm, tiny):
    assert type(engines.core_of(llm).scheduler) is AsyncScheduler
    free = asking({"max_tokens": 3})
    pair, regex, choice, grammar, by_xargs, plain = generate(
        llm,
        asking(json=PAIR, disable_any_whitespace=True),
        asking(regex="(?!.*1)[0-9]{3}"),
        asking({"temperature": 1, "top_k": 2}, choice=["a.", "b|"]),
        asking(grammar='start: "(" start ")" | "x"'),
        asking({"extra_args": {"lmfe_heal_regex": "[x-z]{2}"}}),
        free,
    )
    assert re.fullmatch(r'\{"b":(true|false),"a":2\}', pair.text)
    assert re.fullmatch("[02-9]{3}", regex.text) and choice.text in ("a.", "b|")
    assert re.fullmatch(r"\(*x\)*", grammar.text) and grammar.text.count("(") == grammar.text.count(")")
    assert re.fullmatch("[x-z]{2}", by_xargs.text)
    assert plain.token_ids == generate(tiny, free)[0].token_ids


def test_without_the_flag_standard_requests_are_left_to_vllm(tiny):
    with patch.object(Grammar, "__init__", side_effect=AssertionError):
        assert generate(tiny, asking(choice=["x", "y"]))[0].text in ("x", "y")


def test_the_tag_that_vllm_makes_of_tools(llm):
    tool = ChatCompletionToolsParam(function={"name": "f", "parameters": PAIR, "strict": True})
    tag = get_model_structural_tag("hermes", [tool], "required", reasoning=False).model_dump()
    tag["format"]["stop_after_first"] = True
    [output] = generate(llm, asking(structural_tag=json.dumps(tag), disable_any_whitespace=True))
    call = json.loads(re.fullmatch("(?s)<tool_call>(.*)</tool_call>", output.text)[1])
    jsonschema.validate(call["arguments"], PAIR)


def test_reasoning_comes_first(llm, smollm2):
    class Reasoning(BaseThinkingReasoningParser):
        start_token, end_token = "<filename>", "<gh_stars>"

    end = smollm2.special_tokens[Reasoning.end_token]
    with patch.object(engines.core_of(llm).structured_output_manager, "reasoner_cls", Reasoning):
        [output] = generate(llm, asking({"logit_bias": {end: 100}}, regex="7"))
    assert [*output.token_ids] == [end, smollm2.pieces.index(b"7"), *smollm2.eos_token_ids[-1:]]


def test_a_tag_that_we_cannot_read_goes_to_xgrammar(llm):
    text = {"type": "any_text", "max_chars": 2}
    tag = {"type": "structural_tag", "format": {"type": "tag", "begin": "<", "content": text, "end": ">"}}
    assert re.fullmatch("(?s)<.{0,2}>", generate(llm, asking(structural_tag=json.dumps(tag)))[0].text)


@pytest.mark.parametrize(
    ("params", "words"),
    [
        (asking(json={"type": "text"}), "schema at #"),
        (asking(regex="("), "lmfe-heal"),
        (asking(json=PAIR, whitespace_pattern=" ?"), "whitespace_pattern"),
        (asking(structural_tag='{"type": "structural_tag", "format": {"type": "other"}}'), "structural"),
    ],
)
def test_a_bad_request_never_reaches_the_batch(llm, params, words):
    with pytest.raises(VLLMValidationError, match=words):
        generate(llm, params)
    assert not llm.llm_engine.has_unfinished_requests()


def test_a_fault_fails_only_its_own_request(llm):
    fill = Matcher.fill_bitmask

    def fail_in_the_long_one(matcher, row):
        if matcher._count() == 3:
            raise MemoryError
        fill(matcher, row)

    with patch.object(Matcher, "fill_bitmask", fail_in_the_long_one):
        outputs = generate(
            llm,
            asking(regex="[0-9]{3,}-?"),
            asking(regex="[0-9]{2}"),
            asking({"bad_words": ["7"]}, regex="17"),
        )
    assert [output.finish_reason for output in outputs] == ["error", "stop", "error"]


def test_speculation_without_async_scheduling_changes_no_output(llm, tiny_folder):
    config = {
        "method": "ngram_gpu",
        "num_speculative_tokens": 3,
        "prompt_lookup_min": 1,
        "prompt_lookup_max": 2,
    }
    drafting = engines.start(
        tiny_folder, scheduler_cls=SCHEDULER, speculative_config=config, async_scheduling=False
    )
    params, prompt = [asking(regex="(1212 ){2}12[4-9]"), asking(regex="(12[0-9]{2} ){2}")], "1212 1212 1213 "
    with patch.object(Grammar, "rollback", autospec=True, side_effect=Grammar.rollback) as rollback:
        outputs = generate(drafting, *params, prompt=prompt)
    assert max(call.args[1] for call in rollback.call_args_list) > 1
    assert [output.token_ids for output in outputs] == [
        output.token_ids for output in generate(llm, *params, prompt=prompt)
    ]
