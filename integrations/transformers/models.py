"""For the tests: tiny models with random weights, and a way to read what they write."""

import torch
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    GPT2Config,
    GPT2LMHeadModel,
    LlamaConfig,
    LlamaForCausalLM,
)

from integrations import gpu
from integrations.conformance import CONTEXT

END, PAD = 2, 0
ORDER = {
    "type": "object",
    "properties": {
        "size": {"enum": ["S", "日本"]},
        "count": {"type": "integer", "minimum": 3, "maximum": 40},
    },
    "required": ["size", "count"],
    "additionalProperties": False,
}


def random_model(seed=0, width=49152, **generation):
    """For SmolLM2's tokenizer. Its large weights give it opinions, which vary with the context."""
    torch.manual_seed(seed)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = LlamaConfig(vocab_size=width, initializer_range=0.7, eos_token_id=END, pad_token_id=PAD, **sizes)
    model = LlamaForCausalLM(config).eval()
    model.generation_config.update(**generation)
    return model


def tiny_model(predict, width=49152):
    """A real model, with learned positions that crash past its context, whose logits are replaced."""
    config = GPT2Config(
        vocab_size=width, n_positions=CONTEXT, n_embd=4, n_layer=1, n_head=1, bos_token_id=1, eos_token_id=2
    )
    model = GPT2LMHeadModel(config).eval()
    model.generation_config.use_cache = False

    def replace_logits(module, args, inputs, output):
        masks = inputs.get("attention_mask")
        for row, ids in enumerate(inputs["input_ids"]):
            logits = predict(tuple((ids if masks is None else ids[masks[row].bool()]).tolist()))
            output.logits[row, -1] = 100
            output.logits[row, -1, : len(logits)] = torch.as_tensor(logits)

    model.register_forward_hook(replace_logits, with_kwargs=True)
    return model


def on_gpu(folder):
    """The model in a folder, and its tokenizer."""
    model = AutoModelForCausalLM.from_pretrained(folder, dtype="float32" if gpu.IS_REHEARSAL else "float16")
    return model.to(gpu.DEVICE), AutoTokenizer.from_pretrained(folder)


def outputs(model, tokenizer, prompts, processor, **options):
    """The text after each prompt, up to the end token, which must be there."""
    inputs = tokenizer(prompts, padding=True, return_tensors="pt").to(model.device)
    sequences = model.generate(**inputs, logits_processor=[processor], **{"max_new_tokens": 60} | options)
    rows = sequences[:, inputs.input_ids.shape[1] :].tolist()
    return [tokenizer.decode(row[: row.index(END)]) for row in rows]


def tuning(change):
    """A processor that calls `change(input_ids, scores)` on a copy of the scores."""

    def process(input_ids, scores):
        change(input_ids, scores := scores.clone())
        return scores

    return process
