"""Tokenizer data and a user's own parser, in the real generator."""

from integrations.exllamav3.generators import complete
from integrations.predictors import Noisy
from lmfe_heal import Matcher, RegexParser, TokenEnforcer, Vocabulary
from lmfe_heal.integrations.exllamav3 import (
    ExLlamaV3TokenEnforcerFilter,
    build_token_enforcer_tokenizer_data,
    wrap,
)
from tests.drop_in.own_parsers import Word

WORDS = ["café", "日本語", "🙂"]


def test_the_data_gives_the_tokenizers_masks(tokenizer):
    parser = RegexParser("[é🙂a-c]*")
    allowed = TokenEnforcer(build_token_enforcer_tokenizer_data(tokenizer), parser).get_allowed_tokens([])
    assert allowed.allowed_tokens == Matcher(parser, Vocabulary.from_tokenizer(tokenizer)).allowed_tokens()


def test_a_users_parser_runs(make_generator, run, tokenizer, smollm2):
    generator = make_generator("sync", Noisy(smollm2))
    for source in (build_token_enforcer_tokenizer_data(tokenizer), tokenizer):
        assert (
            run(complete(generator, "Say", filters=[ExLlamaV3TokenEnforcerFilter(Word(WORDS), source)]))
            in WORDS
        )
    assert wrap(generator).generate("Say caf", Word(WORDS), prefill="caf").completion == "é"
