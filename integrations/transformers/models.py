"""For the tests: tiny models with random weights, and a way to read what they write."""

import torch
from transformers import LlamaConfig, LlamaForCausalLM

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


def outputs(model, tokenizer, prompts, processor, **options):
    """The text after each prompt, up to the end token, which must be there."""
    inputs = tokenizer(prompts, padding=True, return_tensors="pt")
    sequences = model.generate(**inputs, logits_processor=[processor], **{"max_new_tokens": 60} | options)
    rows = sequences[:, inputs.input_ids.shape[1] :].tolist()
    return [tokenizer.decode(row[: row.index(END)]) for row in rows]


def tuning(change):
    """A processor that calls `change(input_ids, scores)` on a copy of the scores."""

    def process(input_ids, scores):
        change(input_ids, scores := scores.clone())
        return scores

    return process
