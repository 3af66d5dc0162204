"""lm-format-enforcer's functions, on a real `vllm.LLM`."""

import copy

import torch

from lmfe_heal import RegexParser, TokenEnforcer
from lmfe_heal.integrations.vllm import (
    build_vllm_logits_processor,
    build_vllm_token_enforcer_tokenizer_data,
    wrap,
)
from tests.drop_in.own_parsers import Word


def test_the_data_of_an_llm_gives_rows_of_its_bitmask(tiny):
    tokenizer, width = tiny.get_tokenizer(), tiny.llm_engine.model_config.get_vocab_size()
    for source, size in ((tiny, None), (tokenizer, width)):
        data = build_vllm_token_enforcer_tokenizer_data(source, use_bitmask=True, vocab_size=size)
        enforcer, bitmask = (
            TokenEnforcer(data, RegexParser("")),
            torch.full((1, width // 32), -1, dtype=torch.int32),
        )
        bitmask[0] = enforcer.get_allowed_tokens([]).allowed_tokens
        assert enforcer.eos_token_id == tokenizer.eos_token_id == 2
        assert bitmask[0].tolist() == [0b100] + [0] * (width // 32 - 1)


def test_the_processor_masks_a_copy_and_reports(tiny):
    tokenizer, tokens = tiny.get_tokenizer(), []
    processor = copy.deepcopy(build_vllm_logits_processor(tiny, RegexParser("[0-9]é"), analyze=True))
    scores = torch.linspace(0, 1, len(tokenizer))
    while tokens[-1:] != [tokenizer.eos_token_id]:
        tokens.append(int(processor(tuple(tokens), scores).argmax()))
    assert tokenizer.decode(tokens[:-1]) == "9é" and scores.isfinite().all()
    assert processor.analyzer.generate_report_dict(tokens)["leading_token_idx"] == [len(scores) - 1] * len(
        tokens
    )


def test_a_users_parser_runs_offline(tiny):
    assert wrap(tiny).generate("Say caf", Word(["café", "日本語"]), prefill="caf").completion == "é"
