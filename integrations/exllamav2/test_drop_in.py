"""lm-format-enforcer's filter and tokenizer data, in the real generators."""

import pytest
import torch
from exllamav2.generator.filters import ExLlamaV2Filter

from integrations.conformance import Order
from integrations.exllamav2.generators import complete
from integrations.predictors import Noisy
from lmfe_heal import JsonSchemaParser, RegexParser, TokenEnforcer, TokenEnforcerTokenizerData
from lmfe_heal.integrations.exllamav2 import (
    ExLlamaV2TokenEnforcerFilter,
    build_token_enforcer_tokenizer_data,
    wrap,
)
from tests.drop_in.own_parsers import Word

WORDS = ["café", "日本語", "🙂"]


@pytest.fixture(scope="module")
def data(tokenizer):
    return build_token_enforcer_tokenizer_data(tokenizer)


def test_the_filter_takes_tokenizer_data(make_generator, kind, run, data, smollm2):
    parser = JsonSchemaParser(Order.model_json_schema())
    filters = [ExLlamaV2TokenEnforcerFilter(character_level_parser=parser, tokenizer_data=data)]
    text = run(complete(make_generator(kind, Noisy(smollm2)), "An order", filters=filters, max_tokens=400))
    assert Order.model_validate_json(text)


def test_a_users_parser_runs(make_generator, run, data, tokenizer, smollm2):
    generator = make_generator("dynamic", Noisy(smollm2))
    for source in (data, tokenizer):
        assert (
            run(complete(generator, "Say", filters=[ExLlamaV2TokenEnforcerFilter(Word(WORDS), source)]))
            in WORDS
        )
    assert wrap(generator).generate("Say caf", Word(WORDS), prefill="caf").completion == "é"


def test_a_filter_of_ones_own_runs_on_an_enforcer(make_generator, run, data, tokenizer, smollm2):
    class Own(ExLlamaV2Filter):
        enforcer = TokenEnforcer(data, RegexParser("(red|blue) (é|🙂)"))

        def begin(self, prefix_str):
            self.tokens = []

        def feed(self, token):
            self.tokens.append(int(token[0][0]))

        def next(self):
            return sorted(self.enforcer.get_allowed_tokens(self.tokens).allowed_tokens), []

    generator = make_generator("streaming", Noisy(smollm2))
    assert Own.enforcer.root_parser.matches(run(complete(generator, "Say", filters=[Own(None, tokenizer)])))


def test_it_is_driven_by_hand_on_data_made_by_hand():
    data = TokenEnforcerTokenizerData([(0, "a", False), (1, "b", False)], str, 2, False, 3)
    constraint = ExLlamaV2TokenEnforcerFilter(RegexParser("ab?"), data)
    constraint.begin("")
    assert set(constraint.next()[0]) == {0}
    constraint.feed(torch.tensor([[0]]))
    assert set(constraint.next()[0]) == {1, 2}
