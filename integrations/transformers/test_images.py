"""Images in messages, on tiny vision models with real processors, against transformers' own way."""

import base64
import io

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

from lmfe_heal import UsageError
from lmfe_heal.integrations.transformers import wrap

SIZES = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
VISION = {"image_size": 8, "patch_size": 4, "initializer_range": 0.7, **SIZES}
TEXT = {"vocab_size": 49160, "initializer_range": 0.7, "eos_token_id": 2, "pad_token_id": 0, **SIZES}
# As those of many vision models, it shows nothing of a plain string.
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{% for part in m.content %}"
    "{{ '<image>' if part.type == 'image' else part.text }}{% endfor %}<|im_end|>{% endfor %}"
    "{{ '<|im_start|>It is' if add_generation_prompt }}"
)
FIRST, SECOND = (
    Image.fromarray(np.random.default_rng(seed).integers(0, 256, (8, 8, 3), np.uint8)) for seed in (0, 1)
)


def llava(tokenizer):
    images = transformers.CLIPImageProcessorPil(size={"shortest_edge": 8}, crop_size=8)
    options = {"vision_feature_select_strategy": "default", "num_additional_image_tokens": 1}
    processor = transformers.LlavaProcessor(images, tokenizer, 4, chat_template=TEMPLATE, **options)
    config = transformers.LlavaConfig(
        vision_config=VISION,
        text_config=TEXT,
        image_token_id=tokenizer.image_token_id,
        vision_feature_layer=-1,
    )
    return transformers.LlavaForConditionalGeneration(config), processor


def gemma3(tokenizer):
    """Its processor writes text around each image, and gives a type for each token."""
    images = transformers.Gemma3ImageProcessorPil(size={"height": 8, "width": 8})
    template = TEMPLATE.replace("<image>", "<boi>")
    processor = transformers.Gemma3Processor(images, tokenizer, chat_template=template, image_seq_length=4)
    text = TEXT | {"head_dim": 8, "num_key_value_heads": 1, "tie_word_embeddings": False}
    config = transformers.Gemma3Config(
        vision_config=VISION,
        text_config=text,
        image_token_index=tokenizer.image_token_id,
        mm_tokens_per_image=4,
        tie_word_embeddings=False,
    )
    model = transformers.Gemma3ForConditionalGeneration(config)
    torch.nn.init.normal_(model.model.multi_modal_projector.mm_input_projection_weight)
    return model, processor


@pytest.fixture(scope="module", params=[llava, gemma3])
def pair(request, model_folder):
    names = {"image_token": "<image>", "boi_token": "<boi>", "eoi_token": "<eoi>"}
    torch.manual_seed(0)
    model, processor = request.param(
        transformers.AutoTokenizer.from_pretrained(model_folder, extra_special_tokens=names)
    )
    return model.eval(), processor


def asking(*parts):
    content = [
        {"type": "text", "text": p} if isinstance(p, str) else {"type": "image", "image": p} for p in parts
    ]
    return [{"role": "user", "content": content}]


def inputs_of(processor, messages):
    options = {"add_generation_prompt": True, "tokenize": True, "return_dict": True, "return_tensors": "pt"}
    return processor.apply_chat_template(messages, **options)


def written(pair, messages):
    return wrap(*pair).generate(messages, max_tokens=6, heal=0).text


def test_the_output_is_that_of_transformers_alone_or_in_a_batch(pair):
    model, processor = pair
    chats = [
        asking(FIRST, "What?"),
        asking("What?"),
        asking(SECOND, "What?"),
        asking("a", SECOND, "b", FIRST),
    ]
    expected = []
    for chat in chats:
        inputs = inputs_of(processor, chat)
        ids = model.generate(**inputs, max_new_tokens=6)[0, inputs["input_ids"].shape[1] :]
        expected.append(processor.decode(ids))
    assert len(set(expected)) == len(chats)
    assert [result.text for result in wrap(*pair).generate_batch(chats, max_tokens=6, heal=0)] == expected
    assert written(pair, [{"role": "user", "content": "What?"}]) == expected[1]


def test_each_way_to_give_an_image(pair, tmp_path):
    SECOND.save(path := tmp_path / "a.png")
    url = f"data:image/png;base64,{base64.b64encode(path.read_bytes()).decode()}"
    expected = written(pair, asking(SECOND))
    for part in (
        {"type": "image_url", "image_url": {"url": url}},
        {"type": "input_image", "image_url": url},
        {"type": "image", "path": path},
        {"type": "image", "image": path.read_bytes()},
    ):
        assert written(pair, [{"role": "user", "content": [part]}]) == expected


@pytest.mark.parametrize("heal", ["cover", "exact"])
def test_a_schema_and_a_prefill(pair, heal):
    schema = {"properties": {"color": {"enum": ["red", "green"]}}, "required": ["color"]}
    messages = [*asking(FIRST, "What?"), {"role": "assistant", "content": '{"col'}]
    assert wrap(*pair).generate(messages, schema, heal=heal).value["color"] in ("red", "green")


def test_labels_are_scored_with_the_image(pair):
    first, second = (wrap(*pair).choose(asking(image), [" red", " green"]) for image in (FIRST, SECOND))
    assert np.log(first[" red"] / first[" green"]) != pytest.approx(np.log(second[" red"] / second[" green"]))


def test_the_name_of_an_image_token_stays_text(pair):
    model, processor = pair
    text, seen = "Is <image> <boi> or <|im_end|> é", []
    with model.register_forward_pre_hook(lambda _, __, given: seen.append(given), with_kwargs=True):
        written(pair, asking(text, FIRST, text))
    ids, harmless = seen[0]["input_ids"][0], inputs_of(processor, asking("a", FIRST, "a"))["input_ids"][0]
    controls = torch.tensor(processor.tokenizer.all_special_ids)
    assert ids[torch.isin(ids, controls)].tolist() == harmless[torch.isin(harmless, controls)].tolist()
    assert processor.decode(ids).count(text) == 2
    if "token_type_ids" in seen[0]:
        assert seen[0]["token_type_ids"][0].bool().equal(ids == processor.tokenizer.image_token_id)


def test_what_cant_be_shown_is_refused(pair, tmp_path, monkeypatch):
    model, processor = pair
    with pytest.raises(UsageError, match="processor"):
        wrap(model, processor.tokenizer).generate(asking(FIRST))

    # Not even a file of that very name is opened for a data URL.
    monkeypatch.chdir(tmp_path)
    FIRST.save(tmp_path / "data:,a", "PNG")
    FIRST.resize((16, 12)).save(large := io.BytesIO(), "PNG")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    for source in "data:,a", "missing.png", None, large.getvalue():
        with pytest.raises(UsageError, match="can't be read"):
            written(pair, [{"role": "user", "content": [{"type": "image", "image": source}]}])

    for template in TEMPLATE.replace("<image>", ""), "{{ messages[0].content }}":
        monkeypatch.setattr(processor, "chat_template", template)
        with pytest.raises(UsageError, match="drop an image"):
            written(pair, asking("a", FIRST))
