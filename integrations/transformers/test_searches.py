"""The logits processor under beam search and assisted generation, and on encoder-decoder models."""

import json
import math
import re

import jsonschema
import pytest
import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, BartConfig, BartForConditionalGeneration

from integrations.transformers.models import END, ORDER, outputs, random_model
from lmfe_heal import JsonSchemaParser, Matcher, RegexParser, Vocabulary, heal
from lmfe_heal.errors import DeadEndError, GenerationError
from lmfe_heal.integrations.transformers import TokenEnforcerLogitsProcessor as Processor
from tests.support import sources

SUM = re.compile(r"[0-9]{1,3}(\+[0-9]{1,3}){2}=(odd|even)")
TIGHT_ORDER = JsonSchemaParser(ORDER, max_whitespace=0)


@pytest.fixture(scope="module")
def model():
    return random_model()


def replaying(parser, vocabulary, start):
    """The oracle: a processor that keeps nothing, and reads each row from its start."""

    def process(input_ids, scores):
        masked = torch.full_like(scores, -math.inf)
        for row, tokens in enumerate(input_ids[:, start:].tolist()):
            matcher = Matcher(parser, vocabulary)
            while tokens and tokens[0] in matcher.allowed_tokens():
                matcher.advance(tokens.pop(0))
            allowed = [END] if tokens else matcher.allowed_tokens()
            masked[row, allowed] = scores[row, allowed]
        return masked

    return process


@pytest.mark.parametrize("beams", [2, 5])
def test_beam_search_finds_what_a_stateless_processor_finds(model, tokenizer, smollm2, beams):
    options, prompts = {"num_beams": beams, "num_return_sequences": 2}, ["a", "b"]
    found = outputs(model, tokenizer, prompts, Processor(SUM, tokenizer), **options)
    assert found == outputs(model, tokenizer, prompts, replaying(RegexParser(SUM), smollm2, 1), **options)
    assert all(map(SUM.fullmatch, found))


@pytest.mark.parametrize(
    "options",
    [{}, {"early_stopping": True}, {"renormalize_logits": True}, {"do_sample": True, "top_p": 0.9}],
    ids=str,
)
def test_beams_that_die_or_finish_harm_no_others(model, tokenizer, options):
    """The patterns allow fewer tokens than there are beams."""
    torch.manual_seed(1)
    processor = Processor([TIGHT_ORDER, re.compile("7"), re.compile("1|234")], tokenizer)
    texts = outputs(
        model, tokenizer, ["a", "b c", "d"], processor, num_beams=3, num_return_sequences=3, **options
    )
    for text in texts[:3]:
        jsonschema.validate(json.loads(text), ORDER)
    assert texts[3:6] == ["7"] * 3 and set(texts[6:]) <= {"1", "234"}


@pytest.mark.parametrize("do_sample", [False, True])
def test_a_beam_that_the_settings_block_is_dropped_and_never_ends(model, tokenizer, do_sample):
    processor = Processor(re.compile("1=|2=|3456"), tokenizer)
    options = {"num_beams": 3, "suppress_tokens": tokenizer.encode("="), "do_sample": do_sample}
    assert outputs(model, tokenizer, ["a", "b"], processor, **options) == ["3456"] * 2


def test_blocked_beams_are_no_fault_once_another_has_finished(model, tokenizer):
    processor = Processor(re.compile(r"1([0-9]{3}=)?"), tokenizer)
    options = {"num_beams": 11, "suppress_tokens": tokenizer.encode("="), "length_penalty": 2.0}
    assert outputs(model, tokenizer, ["a"], processor, **options) == ["1"]


def test_beams_are_healed_and_keep_to_the_budget(model, tokenizer):
    healed = heal('["Hello, worl', Vocabulary.from_tokenizer(tokenizer), JsonSchemaParser(list[str]))
    options = {"num_beams": 3, "num_return_sequences": 3, "max_new_tokens": 9}
    processors = [Processor(healed, tokenizer, max_tokens=6)]
    ids = model.generate(torch.tensor([healed.input_ids]), logits_processor=processors, **options)
    for text in tokenizer.batch_decode(ids, skip_special_tokens=True):
        assert json.loads(text)[0].startswith("Hello, worl")


def assistant(seed):
    return random_model(seed, num_assistant_tokens=4, assistant_confidence_threshold=0)


@pytest.fixture(params=["another model", "the same model", "prompt lookup"])
def drafting(request):
    if request.param == "prompt lookup":
        return {"prompt_lookup_num_tokens": 4}
    return {"assistant_model": assistant(1 if request.param == "another model" else 0)}


def test_drafts_do_not_change_a_greedy_output(model, tokenizer, drafting):
    prompt = '1+22+333=odd 9+8+7=even {"size":"S","count":12} {"count":3,"size":"日本"}'
    for processor in (Processor(SUM, tokenizer), Processor(TIGHT_ORDER, tokenizer, max_tokens=14)):
        plain = outputs(model, tokenizer, [prompt], processor)
        assert outputs(model, tokenizer, [prompt], processor, **drafting) == plain


def test_sampling_with_drafts_is_valid(model, tokenizer, drafting):
    processor = Processor(SUM, tokenizer)
    for seed in range(3):
        torch.manual_seed(seed)
        assert SUM.fullmatch(*outputs(model, tokenizer, ["1+2+3=odd"], processor, do_sample=True, **drafting))


def test_an_assistant_is_masked_too_so_that_its_drafts_are_taken(model, tokenizer):
    passes, processor = [], Processor(re.compile("1234567890"), tokenizer)
    with model.register_forward_hook(lambda *_: passes.append(1)):
        assert outputs(model, tokenizer, ["a"], processor, assistant_model=assistant(1)) == ["1234567890"]
    assert len(passes) <= 3


def test_a_fault_in_a_draft_raises_only_if_the_model_takes_that_way(model, tokenizer):
    processor, ban = (
        Processor(re.compile("[12]=|[34]5"), tokenizer),
        {"suppress_tokens": tokenizer.encode("=")},
    )

    def preferring(one, text):
        bias = torch.zeros(49152).index_fill(0, torch.tensor(tokenizer.encode(text)), 99)
        return one.lm_head.register_forward_hook(lambda module, inputs, logits: logits + bias)

    preferring(helper := assistant(1), "1")
    with preferring(model, "3"):
        assert outputs(model, tokenizer, ["a"], processor, assistant_model=helper, **ban) == ["35"]
    with preferring(model, "1"), pytest.raises(GenerationError, match="ban"):
        outputs(model, tokenizer, ["a"], processor, assistant_model=helper, **ban)


def test_an_assistant_with_another_tokenizer(model, tokenizer):
    processor = Processor(SUM, tokenizer)
    drafting = {
        "assistant_model": random_model(1, width=50257),
        "assistant_tokenizer": AutoTokenizer.from_pretrained(sources.GPT2),
        "tokenizer": tokenizer,
    }
    inputs = tokenizer("A sum: ", return_tensors="pt") | {
        "logits_processor": [processor],
        "max_new_tokens": 20,
    }
    assert model.generate(**inputs, **drafting).tolist() == model.generate(**inputs).tolist()


@pytest.fixture(scope="module")
def bart():
    """It starts from the end token, forces a start token, and forces the end at its length limit."""
    torch.manual_seed(0)
    parts = ("encoder", "decoder")
    sizes = {f"{part}_{size}": 1 for part in parts for size in ("layers", "attention_heads", "ffn_dim")}
    config = BartConfig(vocab_size=49152, d_model=8, init_std=0.7, pad_token_id=0, bos_token_id=1, **sizes)
    model = BartForConditionalGeneration(config).eval()
    model.generation_config.update(decoder_start_token_id=END, forced_bos_token_id=1, forced_eos_token_id=END)
    return model


@pytest.mark.parametrize("options", [{}, {"num_beams": 3, "min_length": 30}, {"do_sample": True}], ids=str)
def test_barts_start_tokens_are_not_output(bart, tokenizer, options):
    processor = Processor([SUM, re.compile("[xy]")], tokenizer)
    for prompts in (["a", "b c d"], ["e f", "g"]):
        inputs = tokenizer(prompts, padding=True, return_tensors="pt")
        ids = bart.generate(**inputs, logits_processor=[processor], max_new_tokens=40, **options)
        first, second = tokenizer.batch_decode(ids, skip_special_tokens=True)
        assert ids[:, :2].tolist() == [[END, 1]] * 2 and SUM.fullmatch(first) and second in ("x", "y")


@pytest.mark.parametrize("beams", [1, 2])
def test_a_forced_end_never_passes_off_half_an_output(bart, tokenizer, beams):
    def generate(**budget):
        processors = [Processor(re.compile(r"[0-9]+\."), tokenizer, **budget)]
        options = {"max_new_tokens": 6, "num_beams": beams}
        return bart.generate(torch.tensor([[50]]), logits_processor=processors, **options)

    assert re.fullmatch(r"[0-9]+\.", tokenizer.decode(generate(max_tokens=99)[0], skip_special_tokens=True))
    processors = [Processor(re.compile(r"[0-9]{9}"), tokenizer)]
    with pytest.raises(GenerationError, match="forces its end token"):
        bart.generate(torch.tensor([[50]]), logits_processor=processors, max_new_tokens=6, num_beams=beams)


@pytest.fixture(scope="module")
def t5():
    """Gives a function from a prompt and a constraint to the text that the real model writes."""
    tokenizer = AutoTokenizer.from_pretrained("google-t5/t5-small")
    model = AutoModelForSeq2SeqLM.from_pretrained("google-t5/t5-small")

    def generate(prompt, schema, **options):
        inputs, processor = tokenizer(prompt, return_tensors="pt"), Processor(schema, tokenizer)
        ids = model.generate(**inputs, logits_processor=[processor], max_new_tokens=12, **options)
        return tokenizer.decode(ids[0], skip_special_tokens=True)

    generate.vocabulary = Vocabulary.from_tokenizer(tokenizer)
    return generate


def test_t5_starts_its_text_as_it_was_trained_to(t5):
    labels = re.compile("positive|negative")
    assert t5("sst2 sentence: a wonderful film", labels) == "positive"
    assert t5("sst2 sentence: a dreadful film", labels, num_beams=2) == "negative"


def test_t5_goes_on_from_a_healed_start_of_its_output(t5):
    healed = heal("Das Haus ist wunde", t5.vocabulary)
    start = torch.tensor([[0, *healed.input_ids]])
    text = t5("translate English to German: The house is wonderful.", healed, decoder_input_ids=start)
    assert text == "Das Haus ist wunderbar."


@pytest.mark.parametrize("beams", [1, 2])
def test_t5_has_no_braces_and_says_so(t5, beams):
    with pytest.raises(DeadEndError, match=r"\{"):
        t5("translate English to German: a house", ORDER, num_beams=beams)


def test_a_dead_end_on_the_way_raises_too(t5):
    start = torch.tensor([[0, *heal("a", t5.vocabulary, mode=0).input_ids]])
    with pytest.raises(DeadEndError, match=r"\{"):
        t5(
            "a",
            re.compile(r"1\{|2"),
            decoder_input_ids=start,
            sequence_bias=[[[t5.vocabulary.pieces.index(b"1")], 99.0]],
        )
