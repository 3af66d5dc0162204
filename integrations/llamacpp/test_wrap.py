import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from llama_cpp import LogitsProcessorList

from integrations.conformance import *  # noqa: F403
from integrations.conformance import ADA, ADA_REST, Person
from integrations.conformance_evidence import *  # noqa: F403
from integrations.conformance_extraction import *  # noqa: F403
from integrations.conformance_options import *  # noqa: F403
from integrations.conformance_real import *  # noqa: F403
from integrations.conformance_safety import *  # noqa: F403
from integrations.conformance_structure import *  # noqa: F403
from integrations.llamacpp import models
from integrations.predictors import Scripted, flat, spell
from lmfe_heal import GenerationError, UsageError
from lmfe_heal.integrations.llamacpp import wrap

WORD = re.compile("[a-z]{12}")


@pytest.fixture
def real(llm):
    return wrap(llm)


@pytest.fixture
def real_and_passes(llm, monkeypatch):
    passes, evaluate = [], llm.eval
    monkeypatch.setattr(llm, "eval", lambda tokens: passes.append(tokens) or evaluate(tokens))
    return wrap(llm), passes


@pytest.fixture
def wrap_predictor(predicting):
    return lambda predict: wrap(predicting(predict))


@pytest.fixture
def stop_option():
    return "stop"


@pytest.fixture
def ban():
    return lambda ids: {"logit_bias": dict.fromkeys(ids, -np.inf)}


@pytest.mark.parametrize(
    "options",
    [
        {"temperature": 0},
        {"temperature": 0, "repeat_penalty": 2.0, "frequency_penalty": 1.0},
        {"temperature": 1.2, "top_k": 20, "seed": 3},
        {"mirostat_mode": 2, "seed": 4},
    ],
)
def test_without_healing_or_schema_the_output_is_the_engines_own(real, llm, options):
    expected = llm("One, two,", max_tokens=6, **options)["choices"][0]["text"]
    assert real.generate("One, two,", heal=0, max_tokens=6, **options).text == expected


def test_the_context_is_kept_between_calls(real_and_passes):
    model, passes = real_and_passes
    model.generate("The capital of France is", heal=0, max_tokens=1)
    passes.clear()
    assert model.generate("The capital of Italy is", re.compile(" (Paris|Rome)"), heal=0).text == " Rome"
    assert len(passes[0]) == 2


def test_a_later_call_of_the_engine_sees_no_trace_of_the_mask(real, llm):
    assert real.generate("The capital of France is", re.compile(r"\d"), heal=0).text.isdigit()
    assert llm("The capital of France is", max_tokens=1, temperature=0)["choices"][0]["text"] == " Paris"


@pytest.mark.parametrize("architecture", ["llama", "mamba"])
def test_no_earlier_call_changes_an_output(load, tmp_path, architecture):
    llm = load(models.tiny(tmp_path / "model.gguf", architecture=architecture), n_batch=4)
    model, pattern = wrap(llm), re.compile("[a-z]{6} and then it is [a-z]{6}")
    prompts = [
        "one two three four five six",
        "one two three four fiv",
        "one two",
        "one two three four five six",
    ]
    together = [result.text for result in model.generate_batch(prompts, pattern, heal="exact")]
    for prompt, text in zip(prompts, together, strict=True):
        llm.reset()
        assert model.generate(prompt, pattern, heal="exact", trace=True).text == text
    assert len(set(together)) == 3


def test_penalties_count_skipped_tokens(wrap_predictor, smollm2):
    logits = flat(smollm2)
    logits[[smollm2.pieces.index(b" red"), smollm2.pieces.index(b" blue")]] = [9, 8]
    model, pattern = wrap_predictor(lambda _: logits), re.compile(" red or else (red|blue)")
    texts = [model.generate("Q:", pattern, heal=0, presence_penalty=penalty).text for penalty in (0.0, 2.0)]
    assert texts == [" red or else red", " red or else blue"]


@pytest.mark.parametrize(
    "options",
    [{"typical_p": 0.3}, {"mirostat_mode": 1}, {"mirostat_mode": 2}, {"temperature": -1}, {"top_k": 0}],
)
def test_every_sampler_keeps_to_the_mask(tiny, options):
    results = wrap(tiny).generate_batch(["a"] * 3, re.compile("[xyz]{5}|7"), heal=0, seed=0, **options)
    assert all(re.fullmatch("[xyz]{5}|7", result.value) for result in results)


def test_the_rows_of_a_batch_are_sampled_apart(tiny):
    model = wrap(tiny)
    first, again = (model.generate_batch(["a"] * 3, WORD, temperature=5.0, seed=1) for _ in range(2))
    assert [result.text for result in first] == [result.text for result in again]
    assert len({result.text for result in [*first, model.generate("a", WORD, temperature=5.0)]}) == 4


def test_the_users_processor_runs_but_cannot_lift_the_mask(tiny, smollm2):
    def prefers_seven(input_ids, scores):
        scores = np.zeros_like(scores)
        scores[[smollm2.pieces.index(b"word"), smollm2.pieces.index(b"7")]] = [9, 5]
        return scores

    for given in (prefers_seven, LogitsProcessorList([prefers_seven])):
        assert wrap(tiny).generate("n=", re.compile(r"\d\d"), heal=0, logits_processor=given).text == "77"


def test_a_fault_in_the_users_processor_raises(tiny):
    with pytest.raises(ZeroDivisionError):
        wrap(tiny).generate("a", WORD, logits_processor=[lambda *_: 1 / 0])


def test_a_stopping_criterion_never_passes_off_half_a_document(scripted, smollm2):
    model, criteria = scripted(ADA + ADA_REST), [lambda ids, _: spell(smollm2, ids).endswith(b"born")]
    with pytest.raises(GenerationError, match="stopping criterion"):
        model.generate(ADA, Person, stopping_criteria=criteria)
    assert model.generate(ADA, stopping_criteria=criteria).text == 'a", "born'


@pytest.mark.parametrize("options", [{"grammar": "x"}, {"echo": True}, {"logit_bias": {10**6: 1}}])
def test_an_option_that_cannot_be_honoured_is_refused(tiny, options):
    with pytest.raises(UsageError, match=next(iter(options))):
        wrap(tiny).generate("a", **options)


def test_an_id_outside_the_vocabulary_fails_only_its_row(tiny):
    bad, good = wrap(tiny).generate_batch([[10**6, 1, 50], [50]], WORD, heal=0)
    assert (type(bad.error), good.finish_reason) == (UsageError, "stop")


def test_a_chat_template_can_be_given(predicting, smollm2):
    predict = Scripted(smollm2)
    model = wrap(predicting(predict), chat_template="Q: {{ messages[0].content }}{{ eos_token }}A:")
    model.generate([{"role": "user", "content": "Hi"}], heal=0)
    assert predict.contexts == [tuple(smollm2._encoder.encode_special("Q: Hi<|im_end|>A:"))]


def test_wrappers_of_one_model_take_turns(tiny):
    prompts = [f"word {number}" for number in range(8)]
    with ThreadPoolExecutor(4) as pool:
        texts = list(pool.map(lambda prompt: wrap(tiny).generate(prompt, WORD).text, prompts))
    assert texts == [result.text for result in wrap(tiny).generate_batch(prompts, WORD)]


def test_a_model_that_cannot_generate_is_refused(load, tiny_file):
    for unfit in (str(tiny_file), load(tiny_file, vocab_only=True), load(tiny_file, embedding=True)):
        with pytest.raises(UsageError):
            wrap(unfit)
    llm = load(tiny_file)
    model = wrap(llm)
    llm.close()
    with pytest.raises(UsageError, match="closed"):
        model.generate("a", heal=0)


def test_the_adapter_needs_no_torch_and_refuses_an_old_engine():
    code = """if True:
        import importlib.metadata, sys
        import lmfe_heal.integrations.llamacpp as adapter
        assert "torch" not in sys.modules
        importlib.metadata.version = lambda name: "0.2.90"
        importlib.reload(adapter)
    """
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "EngineVersionError: found llama-cpp-python 0.2.90" in error
