"""`TokenEnforcer`, its data and its results."""

import copy
import pickle
import random
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from lmfe_heal import (
    CharacterLevelParserConfig,
    DeadEndError,
    FormatEnforcerAnalyzer,
    JsonSchemaParser,
    Matcher,
    RegexParser,
    StringParser,
    TokenEnforcer,
    TokenEnforcerTokenizerData,
    TokenError,
    UnionParser,
    UsageError,
    VocabularyError,
)
from lmfe_heal.drop_in import sequences
from lmfe_heal.drop_in.tokenizer_data import data_of
from lmfe_heal.parsers.characters.remainder import Remainder
from tests.drop_in.own_parsers import Faulty

TEXTS = "abc[],1\ufffd"
A, B, C, OPEN, CLOSE, COMMA, ONE, PART, PAD, END = range(10)


def toy_data():
    return TokenEnforcerTokenizerData([(t, text, False) for t, text in enumerate(TEXTS)], str, END, False, 10)


def follow(enforcer, prompt, tokens):
    """The allowed ids after the last token."""
    masks = [enforcer.get_allowed_tokens([*prompt, *tokens[:size]]) for size in range(len(tokens) + 1)]
    return masks[-1].allowed_tokens


def test_our_parsers_take_our_masks_and_never_their_characters(smollm2, monkeypatch):
    parser = UnionParser(
        [JsonSchemaParser({"items": {"type": "string"}, "type": "array"}), RegexParser("é+")]
    )
    monkeypatch.delattr(Remainder, "__init__")
    enforcer, matcher = TokenEnforcer(data_of(smollm2, eos_token_id=None), parser), Matcher(parser, smollm2)
    sequence = [5, 6]
    for token in smollm2._encoder.encode('["🙂 naïve", "b"]'):
        allowed = enforcer.get_allowed_tokens(np.array(sequence))
        assert allowed.allowed_tokens == matcher.allowed_tokens() and allowed.is_token_allowed(token)
        allowed.allowed_tokens.clear()  # The caller's own.
        matcher.advance(token)
        sequence.append(token)


def test_faults_raise():
    with pytest.raises(TokenError):
        follow(TokenEnforcer(toy_data(), StringParser("ab")), [C], [A, A])
    with pytest.raises(TokenError):
        follow(TokenEnforcer(toy_data(), StringParser("ab")), [C], [A, END])
    with pytest.raises(DeadEndError):
        follow(TokenEnforcer(toy_data(), StringParser("az")), [C], [A])
    with pytest.raises(ZeroDivisionError):
        follow(TokenEnforcer(toy_data(), Faulty(["ab"])), [C], [A])
    with pytest.raises(UsageError, match="one sequence"):
        TokenEnforcer(toy_data(), StringParser("a")).get_allowed_tokens([[A]])
    with pytest.raises(VocabularyError, match="regular_tokens"):
        TokenEnforcerTokenizerData([(0, b"a", False)], str, 1, False, 2)


@pytest.mark.parametrize("padding", [[END, END], [END, PAD, PAD], [END, A, A], [PAD, PAD]])
def test_a_finished_row_may_be_padded(padding):
    assert follow(TokenEnforcer(toy_data(), RegexParser("a+")), [], [A, *padding]) == [END]


def test_a_token_with_unknown_bytes_is_never_allowed():
    assert follow(TokenEnforcer(toy_data(), RegexParser(".")), [], []) == list(range(PART))


def test_a_config_and_end_tokens_may_be_set_late():
    data, parser = toy_data(), JsonSchemaParser({"type": "array"})
    data.eos_token_id = [PAD, END]
    enforcer = TokenEnforcer(data, parser)
    parser.config = CharacterLevelParserConfig(max_json_array_length=1)
    for twin in (enforcer, copy.deepcopy(enforcer), pickle.loads(pickle.dumps(enforcer))):
        assert follow(twin, [C], [OPEN, ONE]) == [CLOSE, ONE]
        assert follow(twin, [C], [OPEN, CLOSE]) == [PAD, END]


def test_forgotten_sequences_are_read_again_in_any_thread(monkeypatch):
    monkeypatch.setattr(sequences, "SEQUENCES_KEPT", 8)
    enforcer = TokenEnforcer(toy_data(), RegexParser("(ab){5}c"))
    output, chance = [A, B] * 5 + [C, END, END, END], random.Random(0)
    prompts = [chance.choices(range(7), k=12) for _ in range(60)]
    with ThreadPoolExecutor(4) as pool:
        for size in [*range(len(output)), 3, 0, 13]:
            masks = pool.map(enforcer.get_allowed_tokens, [prompt + output[:size] for prompt in prompts])
            assert [mask.allowed_tokens for mask in masks] == [[output[size]]] * len(prompts)
    next_turn = prompts[0] + output[:12] + [C, B, B]
    assert follow(enforcer, next_turn, [A]) == [B]


def test_memory_is_flat_over_endless_prompts(monkeypatch):
    monkeypatch.setattr(sequences, "SEQUENCES_KEPT", 100)
    monkeypatch.setattr(sequences, "PROMPTS_KEPT", 100)
    enforcer, sizes = TokenEnforcer(toy_data(), RegexParser("[ab]*")), []
    tracemalloc.start()
    for prompt in range(1500):
        follow(enforcer, [prompt] * 4, [A, B, A])
        if prompt in (500, 1499):
            sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] < sizes[0] + 60_000


def test_the_width_may_be_wider_or_narrower_than_the_tokenizer(smollm2):
    wide = TokenEnforcer(
        data_of(smollm2, eos_token_id=2, use_bitmask=True, vocab_size=50_000), RegexParser(".*")
    )
    allowed = wide.get_allowed_tokens([])
    assert allowed.allowed_tokens.shape == (1563,)
    assert [allowed.is_token_allowed(token) for token in (2, 49_151, 49_999, 10**6, -1)] == [1, 1, 0, 0, 0]
    narrow = TokenEnforcer(data_of(smollm2, eos_token_id=2, vocab_size=1000), RegexParser(".*"))
    assert max(follow(narrow, [], [])) == 999


def test_the_report_shows_the_token_that_was_drawn():
    analyzer = FormatEnforcerAnalyzer(TokenEnforcer(toy_data(), RegexParser("[ab]")))
    logits = np.array([1000.0, 999.0, 1001.0], np.float32)
    analyzer.report_raw_logits([ONE], logits)
    logits[:] = 0
    report = analyzer.generate_report_dict([ONE, B])
    assert (report["generated_token"], report["leading_token"]) == (["b"], ["c"])
    assert report["generated_score"] + report["leading_score"] == pytest.approx([0.0900, 0.6652], abs=1e-4)
