"""lm-format-enforcer's functions, on a real `Llama`."""

import re

import numpy as np
import pytest
from llama_cpp import LogitsProcessorList

from lmfe_heal import CharacterLevelParserConfig, JsonSchemaParser, RegexParser
from lmfe_heal.integrations.llamacpp import (
    build_llamacpp_logits_processor,
    build_token_enforcer_tokenizer_data,
    wrap,
)
from tests.drop_in.own_parsers import Faulty, Word

PATTERN = r"( [a-z]{2,7}){3}: [0-9]{2}\."
WORDS = ["café", "日本語", "🙂"]


def without_control_tokens(input_ids, scores):
    """The original reads these as empty text, and so allows them anywhere."""
    scores[[0, 1, *range(3, 17)]] = -np.inf
    return scores


def complete(llm, processor, prompt="Some words:"):
    processors = LogitsProcessorList([without_control_tokens, processor])
    output = llm(prompt, logits_processor=processors, max_tokens=40, temperature=0)
    return output["choices"][0]["text"]


def test_the_original_writes_the_same_text_and_the_same_report(tiny):
    original = pytest.importorskip("lmformatenforcer")
    from lmformatenforcer.integrations import llamacpp

    results = []
    for processor in (
        build_llamacpp_logits_processor(tiny, RegexParser(PATTERN), analyze=True),
        llamacpp.build_llamacpp_logits_processor(tiny, original.RegexParser(PATTERN), analyze=True),
    ):
        tiny.reset()
        results.append(
            (complete(tiny, processor), processor.analyzer.generate_report_dict(list(tiny.eval_tokens)))
        )
    (text, report), (their_text, their_report) = results
    assert re.fullmatch(PATTERN, text) and text == their_text == "".join(report["generated_token"])
    for name in ("generated_token_idx", "leading_token_idx", "generated_score", "leading_score"):
        assert report[name] == pytest.approx(their_report[name], rel=1e-4)


def test_one_processor_serves_many_calls_under_the_latest_config(tiny):
    parser = JsonSchemaParser({"type": "array", "items": {"const": None}, "minItems": 1})
    processor = build_llamacpp_logits_processor(build_token_enforcer_tokenizer_data(tiny), parser)
    parser.config = CharacterLevelParserConfig(max_consecutive_whitespaces=0, max_json_array_length=1)
    assert [complete(tiny, processor, prompt) for prompt in ("A", "A[", "A")] == ["[null]"] * 3
    assert processor.analyzer is None


def test_a_loop_of_ones_own_may_interleave(tiny):
    processor = build_llamacpp_logits_processor(tiny, RegexParser("12|34"))
    one, two, three, four = tiny.tokenize(b"1234", add_bos=False)
    for ids, expected in [([7], [one, three]), ([8], [one, three]), ([7, one], [two]), ([8, three], [four])]:
        scores = processor(np.array(ids, np.intc), np.zeros(tiny.n_vocab(), np.float32))
        assert np.flatnonzero(scores == 0).tolist() == expected


def test_a_users_parser_runs_and_its_faults_raise(tiny):
    assert complete(tiny, build_llamacpp_logits_processor(tiny, Word(WORDS))) in WORDS
    assert wrap(tiny).generate("Say caf", Word(WORDS), prefill="caf").completion == "é"
    with pytest.raises(ZeroDivisionError):
        complete(tiny, build_llamacpp_logits_processor(tiny, Faulty(WORDS)))
