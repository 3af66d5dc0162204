"""The plug-in under vLLM's own `generate`, on a model with random weights."""

import json
import re
from importlib.metadata import entry_points
from unittest.mock import patch

import jsonschema
import pytest
import torch
from vllm import SamplingParams
from vllm.exceptions import VLLMValidationError

from integrations.vllm import engines
from lmfe_heal import CharacterLevelParser, GenerationError, Limits, RegexParser, SequenceParser, StringParser
from lmfe_heal.integrations.vllm import plugin, registration, wrap
from lmfe_heal.serving.follower import Follower

NAME = "lmfe_heal.integrations.vllm:LogitsProcessor"
PAIR = {
    "type": "object",
    "properties": {"a": {"type": "string"}, "b": {"type": "boolean"}},
    "required": ["a", "b"],
}


def asking(settings=None, **arguments):
    extra_args = {f"lmfe_heal_{name}": value for name, value in arguments.items()}
    return SamplingParams(
        **{"temperature": 0, "max_tokens": 50, **(settings or {})}, extra_args=extra_args or None
    )


def generate(llm, prompts, params):
    return [output for request in llm.generate(prompts, params, use_tqdm=False) for output in request.outputs]


def test_each_request_of_a_batch_has_its_own_constraint_and_slots_are_reused(tiny):
    assert tiny.llm_engine.vllm_config.scheduler_config.async_scheduling
    patterns = [f"[0-9]{{{count % 4 + 1}}}-{count}" for count in range(10)]
    free = asking({"max_tokens": 4})
    [alone] = generate(tiny, "Hello", free)
    first, *outputs, last = generate(tiny, ["Hello"] * 12, [free, *(asking(regex=p) for p in patterns), free])
    assert first.token_ids == last.token_ids == alone.token_ids
    for pattern, output in zip(patterns, outputs, strict=True):
        assert re.fullmatch(pattern, output.text) and output.finish_reason == "stop"


def test_each_of_n_samples_is_valid_within_the_budget(tiny):
    settings = {"n": 3, "temperature": 2, "seed": 0, "max_tokens": 13}
    outputs = generate(
        tiny, "Hi", asking(settings, schema=PAIR, options={"key_order": "declared"}, budget=99)
    )
    assert len({output.text for output in outputs}) == 3
    for output in outputs:
        jsonschema.validate(value := json.loads(output.text), PAIR)
        assert list(value) == ["a", "b"] and output.finish_reason == "stop"


def test_a_request_goes_on_from_what_an_earlier_try_wrote(tiny, smollm2):
    written = smollm2._encoder.encode("12")
    params = asking({"max_tokens": 3}, regex="12[0-9]+-", written=written, budget=4)
    [output] = generate(tiny, {"prompt_token_ids": [500, *written]}, params)
    assert re.fullmatch("[0-9]-", output.text) and output.finish_reason == "stop"


def test_ids_past_the_tokenizer_are_never_written(tiny):
    settings = {"logit_bias": {engines.WIDTH - 1: 100}, "max_tokens": 1}
    free, held = generate(tiny, ["a", "a"], [asking(settings), asking(settings, regex="(?s).+")])
    assert free.token_ids[0] == engines.WIDTH - 1 and held.token_ids[0] < 49152


def test_a_request_that_fails_midway_is_an_error_and_spares_the_others(tiny):
    good, banned = asking(regex="1-[0-9]{4}"), asking({"bad_words": ["7"]}, regex="1-7")
    [alone] = generate(tiny, "a", good)
    before, failed, after = generate(tiny, ["a"] * 3, [good, banned, good])
    assert (failed.finish_reason, failed.stop_reason) == ("error", "lmfe_heal_fault")
    assert before.text == after.text == alone.text and after.finish_reason == "stop"


def test_a_constraint_that_only_the_worker_fails_on_is_an_error_too(tiny):
    take = Follower.catch_up

    def take_a_wrong_token(follower, count, tokens):
        take(follower, count, [5] if count == 2 else tokens)

    with patch.object(Follower, "catch_up", take_a_wrong_token):
        long, short = generate(tiny, ["a", "a"], [asking(regex="[0-9]+-"), asking(regex="[0-9]")])
        with pytest.raises(GenerationError, match="log"):
            wrap(tiny).generate("a", re.compile("[0-9]{5}"), heal=0)
    assert (long.finish_reason, short.finish_reason) == ("error", "stop")


@pytest.mark.parametrize(
    ("params", "words"),
    [
        (asking(schema={"type": "text"}), "schema at #"),
        (asking(regex="[0-9]{9}", budget=3), "too few"),
        (asking(regex="a", prefill="b"), "rejected"),
        (asking(regex="[0-9]+", written=[33] * 9), "end of the prompt"),
        (asking({"stop_token_ids": list(range(49152, 49279))}, regex="a"), "127 stop tokens"),
        (asking({"stop": ["}"]}, schema=PAIR), "half an output"),
        (asking({"stop_token_ids": [500]}, schema=PAIR), "half an output"),
    ],
)
def test_a_bad_request_never_reaches_the_batch(tiny, params, words):
    with pytest.raises(VLLMValidationError, match=words):
        generate(tiny, "a", params)
    assert not tiny.llm_engine.has_unfinished_requests()


def test_requests_survive_preemption_and_chunked_prefill(tiny, tiny_folder):
    cramped = engines.start(
        tiny_folder,
        **{"max_model_len": 64, "block_size": 32, "num_gpu_blocks_override": 4, "max_num_batched_tokens": 16},
        enable_prefix_caching=False,
        logits_processors=[NAME],  # As well as by its entry point.
    )
    prompts = [f"{word} " * 24 + "The numbe" for word in ("one", "two")]
    pattern, scheduler = re.compile(r"r [0-9]{4}-[0-9]{4}"), engines.core_of(cramped).scheduler
    written, preempt = [], scheduler._preempt_request

    def note_and_preempt(request, *args, **keywords):
        written.append(request.num_output_tokens)
        return preempt(request, *args, **keywords)

    with patch.object(scheduler, "_preempt_request", note_and_preempt):
        results = wrap(cramped).generate_batch(prompts, pattern, max_tokens=14, on_limit="close")
    assert max(written) > 2
    roomy = wrap(tiny).generate_batch(prompts, pattern, max_tokens=14, on_limit="close")
    assert [result.value for result in results] == [result.value for result in roomy]
    assert all(pattern.fullmatch(result.value) for result in results)


def test_speculative_decoding_changes_no_output(tiny, tiny_folder):
    config = {
        "method": "ngram_gpu",
        "num_speculative_tokens": 3,
        "prompt_lookup_min": 1,
        "prompt_lookup_max": 2,
    }
    drafting = engines.start(tiny_folder, speculative_config=config)
    prompts = ["1212 1212 1213 ", "1213 1214 9"]
    params = [asking(regex="(1212 ){2}12[4-9]"), asking(regex="(12[0-9]{2} ){2}")]
    drafts, fill = [], Follower.fill

    def note_and_fill(follower, bitmask, draft):
        drafts.append(draft)
        fill(follower, bitmask, draft)

    with patch.object(Follower, "fill", note_and_fill):
        outputs = generate(drafting, prompts, params)
    expected = generate(tiny, prompts, params)
    assert [output.token_ids for output in outputs] == [output.token_ids for output in expected]
    assert any(drafts) and len(drafts) < sum(len(output.token_ids) for output in outputs)


def test_a_users_own_parser_and_limits_reach_workers_under_tensor_parallelism(tiny_folder):
    class Rising(CharacterLevelParser):
        def __init__(self, text=""):
            super().__init__()
            self.text = text

        def add_character(self, new_character):
            return Rising(self.text + new_character)

        def get_allowed_characters(self):
            lowest = int(self.text[-1]) + 1 if self.text else 0
            return "" if self.can_end() else "0123456789"[lowest : 8 + len(self.text)]

        def can_end(self):
            return len(self.text) == 3

    long = RegexParser("7(?#" + "x" * 60_000 + ")", limits=Limits(max_pattern_length=70_000))
    llm = engines.start(tiny_folder, tensor_parallel_size=min(torch.cuda.device_count() or 2, 2))
    try:
        parsers = [Rising(), SequenceParser([StringParser("="), Rising()]), long]
        alone, combined, seven = wrap(llm).generate_batch(["The numbe"] * 3, parsers)
    finally:
        # Only its workers: the whole engine would take down the distributed state that the others share.
        engines.core_of(llm).model_executor.shutdown()
    for digits in (alone.value, combined.value[1]):
        assert len(digits) == 3 and list(digits) == sorted(set(digits))
    assert seven.value == "7"


def test_an_engine_without_the_plug_in_is_found_out(tiny):
    with (
        patch.object(plugin.LogitsProcessor, "add_request", lambda *_: False),
        pytest.raises(GenerationError, match="has not loaded the plug-in"),
    ):
        wrap(tiny).generate("a", re.compile("[0-9]{4}"))


def test_under_another_version_the_entry_point_only_refuses_our_arguments():
    update = SamplingParams.update_from_generation_config
    with (
        patch("importlib.metadata.version", lambda name: "0.33.0"),
        patch.object(SamplingParams, "update_from_generation_config", update),  # To undo what it does.
    ):
        registration.register.__wrapped__()
        asking().update_from_generation_config({})
        with pytest.raises(VLLMValidationError, match=r"found vllm 0\.33\.0"):
            asking(regex="a").update_from_generation_config({})
    assert not entry_points(group="vllm.logits_processors")


def test_under_another_version_the_named_processor_only_refuses_our_arguments():
    with patch("importlib.metadata.version", lambda name: "0.99.0"):
        refusing = plugin._processor()
    refusing.validate_params(asking())
    assert not refusing(None, None).add_request(0, asking())
    with pytest.raises(ValueError, match=r"found vllm 0\.99\.0"):
        refusing.validate_params(asking(regex="a"))
