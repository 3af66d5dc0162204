import gc
import itertools
import json
import os
import re
import weakref
from concurrent.futures import ThreadPoolExecutor

import llama_cpp
import numpy as np
import pytest
from llama_cpp import Llama, LlamaGrammar, LogitsProcessorList, StoppingCriteriaList
from llama_cpp.llama_speculative import LlamaPromptLookupDecoding

from integrations.conformance import ADA, ADA_REST, Order, Person
from integrations.predictors import Noisy, Scripted, flat
from lmfe_heal import (
    BudgetError,
    GenerationError,
    JsonSchemaParser,
    Matcher,
    RegexParser,
    UsageError,
    Vocabulary,
    heal,
)
from lmfe_heal.integrations.llamacpp import TokenEnforcerLogitsProcessor

DIGITS = re.compile("[0-9]{4}")
QUESTION = [{"role": "user", "content": "Ada was born in 1815. Say so in JSON."}]

swallows_an_error = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")


def complete(llm, prompt, processor, **options):
    options = {"max_tokens": 200, "temperature": 0} | options
    return llm(prompt, logits_processor=processor, **options)["choices"][0]["text"]


def stream(llm, prompt, processor, **options):
    chunks = llm.create_completion(prompt, max_tokens=200, logits_processor=processor, stream=True, **options)
    return "".join(chunk["choices"][0]["text"] for chunk in chunks)


def chat(llm, prompt, processor, **options):
    messages = [{"role": "user", "content": prompt}]
    reply = llm.create_chat_completion(messages, logits_processor=processor, **options)
    return reply["choices"][0]["message"]["content"]


def generate(llm, prompt, processor, **options):
    ends = Vocabulary.from_tokenizer(llm).eos_token_ids
    tokens = llm.generate(llm.tokenize(prompt.encode()), logits_processor=processor, **options)
    return llm.detokenize(list(itertools.takewhile(lambda token: token not in ends, tokens))).decode()


each_call = pytest.mark.parametrize("call", [complete, stream, chat, generate])


def test_a_real_model_answers_a_chat_in_the_schema(llm):
    processor = TokenEnforcerLogitsProcessor(JsonSchemaParser(Person, max_whitespace=1), llm)
    reply = llm.create_chat_completion(QUESTION, logits_processor=processor, temperature=0, max_tokens=40)
    assert Person.model_validate_json(reply["choices"][0]["message"]["content"]).born == 1815


def test_a_real_model_finishes_a_healed_prompt(llm):
    healed = heal(ADA, Vocabulary.from_tokenizer(llm), JsonSchemaParser(Person))
    processor = TokenEnforcerLogitsProcessor(healed, llm)
    assert healed.pending
    assert complete(llm, healed.input_ids, processor) == healed.pending.decode() + ADA_REST
    with pytest.raises(UsageError, match=r"healed\.input_ids"):
        complete(llm, ADA, processor)


@each_call
@pytest.mark.parametrize("listed", [lambda processor: processor, lambda each: LogitsProcessorList([each])])
def test_the_output_is_valid_whatever_the_model_wants(predicting, smollm2, call, listed):
    llm = predicting(Noisy(smollm2))
    processor = listed(TokenEnforcerLogitsProcessor(Order, llm, max_tokens=40))
    assert Order.model_validate_json(call(llm, "An order: ", processor), strict=True)


def test_the_budget_holds_and_one_that_is_too_small_raises_at_once(tiny):
    with pytest.raises(BudgetError) as caught:
        TokenEnforcerLogitsProcessor(Order, tiny, max_tokens=2)
    limit = caught.value.needed + 2
    processor = TokenEnforcerLogitsProcessor(Order, tiny, max_tokens=limit)
    [choice] = tiny("An order: ", logits_processor=processor, max_tokens=limit + 1, seed=0)["choices"]
    assert choice["finish_reason"] == "stop" and Order.model_validate_json(choice["text"])


def test_a_second_call_starts_afresh_even_if_its_prompt_goes_on_from_the_first(tiny):
    processor = TokenEnforcerLogitsProcessor(DIGITS, tiny)
    first = complete(tiny, "n=", processor)
    assert complete(tiny, "n=", processor) == first
    assert complete(tiny, "n=", processor, max_tokens=2) == first[:2]
    for prompt in ("n=" + first[:2], "n=" + first, "m"):
        assert DIGITS.fullmatch(complete(tiny, prompt, processor))


def test_one_processor_serves_several_models_at_once(load, tiny_file, tiny):
    processor = TokenEnforcerLogitsProcessor(re.compile(r"(\d[a-z]){20}"), tiny)
    with ThreadPoolExecutor() as pool:
        texts = set(pool.map(lambda llm: complete(llm, "a", processor), [tiny, load(tiny_file)]))
    assert texts == {complete(tiny, "a", processor)}


def test_a_draft_model_changes_nothing(load, tiny_file, tiny):
    guesses, lookup = [], LlamaPromptLookupDecoding(num_pred_tokens=4)
    drafting = load(tiny_file, n_ctx=128, draft_model=lambda ids: guesses.append(lookup(ids)) or guesses[-1])
    processor = TokenEnforcerLogitsProcessor(re.compile(r"(1\d2,){4}3"), tiny)
    assert complete(drafting, "102,112,1x2,", processor) == complete(tiny, "102,112,1x2,", processor)
    assert sum(map(len, guesses)) > 8


def test_a_loop_of_eval_and_sample(load, tiny_file):
    llm, tokens = load(tiny_file), []
    processor = TokenEnforcerLogitsProcessor(DIGITS, llm)
    llm.eval(llm.tokenize(b"n="))
    for _ in range(5):
        llm.sample(logits_processor=processor)  # A draw that is thrown away.
        tokens.append(llm.sample(logits_processor=processor))
        llm.eval(tokens[-1:])
    assert DIGITS.fullmatch(llm.detokenize(tokens).decode())
    assert tokens[-1] in Vocabulary.from_tokenizer(llm).eos_token_ids


def test_called_directly_it_gives_the_matchers_masks(tiny):
    vocabulary, parser = Vocabulary.from_tokenizer(tiny), JsonSchemaParser(Person)
    processor = TokenEnforcerLogitsProcessor(parser, vocabulary)

    def allowed(ids):
        return np.flatnonzero(np.isfinite(processor(np.intc(ids), flat(vocabulary)))).tolist()

    for ids in ([5, 6], [7]):
        matcher = Matcher(parser, vocabulary)
        for token in tiny.tokenize(b'{"name": "A", "born": 1}'):
            assert allowed(ids) == matcher.allowed_tokens()
            matcher.advance(token)
            ids.append(token)
        assert allowed(ids) == sorted(vocabulary.eos_token_ids)
    with pytest.raises(GenerationError, match="forbids"):
        allowed([*ids, 100])


@pytest.mark.parametrize("call", [complete, stream, chat])
def test_a_logit_bias_works_and_does_not_drop_the_constraint(tiny, call):
    processors = LogitsProcessorList([TokenEnforcerLogitsProcessor(DIGITS, tiny)])
    [seven], [word] = tiny.tokenize(b"7"), tiny.tokenize(b"word")
    assert call(tiny, "n=", processors, logit_bias={seven: 50, word: 99}) == "7777"
    assert len(processors) == 1


@each_call
def test_a_long_token_is_in_the_text(predicting, smollm2, call):
    longest = max(filter(None, smollm2.pieces), key=len)
    logits = flat(smollm2)
    logits[smollm2.pieces.index(longest)] = 99
    llm = predicting(lambda _: logits)
    processor = TokenEnforcerLogitsProcessor(RegexParser(re.escape(longest.decode())), llm)
    assert len(longest) > 32 and call(llm, "a", processor) == longest.decode()


@each_call
def test_a_fault_raises_from_the_call_and_the_next_call_works(predicting, smollm2, call):
    noisy, steps = Noisy(smollm2), itertools.count()
    llm = predicting(lambda context: noisy(context) * (np.nan if next(steps) == 2 else 1))
    processor = TokenEnforcerLogitsProcessor(DIGITS, llm)
    with pytest.raises(GenerationError, match="NaN"):
        call(llm, "n=", processor)
    assert DIGITS.fullmatch(call(llm, "m=", processor))


def test_an_interrupt_in_the_processor_reaches_the_caller(tiny, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("lmfe_heal.integrations.llamacpp.processor.apply_bitmask", interrupt)
    with pytest.raises(KeyboardInterrupt):
        complete(tiny, "n=", TokenEnforcerLogitsProcessor(DIGITS, tiny))


@swallows_an_error
def test_other_processors_cannot_lift_the_mask_unnoticed(tiny):
    processor = TokenEnforcerLogitsProcessor(DIGITS, tiny)
    with pytest.raises(GenerationError, match="without running the constraint"):
        complete(tiny, "n=", [lambda *_: 1 / 0, processor])
    with pytest.raises(GenerationError, match="lifted the mask"):
        complete(tiny, "n=", [processor, lambda _, scores: np.zeros_like(scores)])


def test_only_the_given_model_is_changed_and_it_is_still_freed_at_once(load, tiny_file):
    given, other = load(tiny_file), load(tiny_file)
    processor = TokenEnforcerLogitsProcessor(DIGITS, given)
    assert DIGITS.fullmatch(complete(given, "n=", processor))
    for method in (other.sample, other._create_completion, other._model.detokenize, Llama.sample):
        assert method.__code__.co_filename.startswith(os.path.dirname(llama_cpp.__file__))
    reference, given._sampler = weakref.ref(given), None  # The engine's own callback refers to the model.
    gc.collect()
    gc.disable()
    try:
        del given
        assert reference() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("fault", ["none", "ban", "lift", "stop"])
def test_a_model_that_the_processor_was_not_made_for_is_checked_from_its_first_token(
    load, tiny_file, smollm2, fault
):
    processor, llm = TokenEnforcerLogitsProcessor(re.compile("77"), smollm2), load(tiny_file)
    if fault == "none":
        assert complete(llm, "n=", processor) == "77"
        return

    def once(value):
        return lambda ids, scores: (
            np.where(np.arange(len(scores)) > 16, value, -np.inf) if len(ids) == 2 else scores
        )

    processors = {"ban": [once(-np.inf), processor], "lift": [processor, once(0)], "stop": [processor]}[fault]
    with pytest.raises(GenerationError):
        complete(llm, [50, 60], processors, stop=["77"] if fault == "stop" else [])


def test_a_stopping_criterion_never_passes_off_half_a_document(tiny):
    def write(pattern):
        processor = TokenEnforcerLogitsProcessor(re.compile(pattern), tiny)
        criteria = StoppingCriteriaList([lambda ids, _: len(ids) >= 4])
        return complete(tiny, [50, 60], processor, stopping_criteria=criteria, logit_bias={2: -99})

    assert len(write("[0-9]+")) == 2
    with pytest.raises(GenerationError, match="stopping criterion"):
        write("[0-9]{3}")


def test_a_grammar_narrows_the_constraint(tiny):
    grammar = LlamaGrammar.from_string("root ::= [3a-z]+", verbose=False)
    assert complete(tiny, "n=", TokenEnforcerLogitsProcessor(DIGITS, tiny), grammar=grammar) == "3333"


@pytest.mark.parametrize("call", [complete, stream])
def test_a_stop_string_never_passes_off_half_a_document(predicting, smollm2, call):
    llm = predicting(Scripted(smollm2, 'Q:{"name": "Ada", "born": 1}', "n=12,34"))
    processor = TokenEnforcerLogitsProcessor(Person, llm)
    for stop in (",", ["}"]):
        with pytest.raises(GenerationError, match="stop string"):
            call(llm, "Q:", processor, stop=stop)
    assert json.loads(call(llm, "Q:", processor, stop=["\n"]))["born"] == 1
    assert call(llm, "n=", TokenEnforcerLogitsProcessor(re.compile(r"[\d,]+"), llm), stop=",") == "12"


def test_a_stop_string_in_the_healed_text_is_refused(tiny):
    healed = heal("one two\n", Vocabulary.from_tokenizer(tiny), mode=1)
    with pytest.raises(UsageError, match="stop string"):
        complete(tiny, healed.input_ids, TokenEnforcerLogitsProcessor(healed, tiny), stop="\n")


def test_no_constraint_and_another_models_prompt_are_refused(tiny, gpt2):
    for unfit in (None, heal("a", gpt2)):
        with pytest.raises(UsageError):
            TokenEnforcerLogitsProcessor(unfit, tiny)
