"""A real model on transformers, loaded once for all the engines whose tests take logits from it."""

import functools
from collections import deque

import torch
from transformers import AutoModelForCausalLM, DynamicCache


@functools.cache
def load(folder):
    return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


@functools.cache
def predictor(folder):
    """The model as a function from a tuple of token ids to the next logits."""
    model = load(folder)
    recent = deque([((), [])], maxlen=8)  # Contexts, each with its keys and values by layer.

    @functools.lru_cache(maxsize=1024)
    @torch.inference_mode()
    def predict(context):
        shared, layers = max(
            ((_shared_length(known, context[:-1]), layers) for known, layers in recent),
            key=lambda candidate: candidate[0],
        )
        past = DynamicCache()
        for index, (keys, values) in enumerate(layers if shared else []):
            past.update(keys[:, :, :shared], values[:, :, :shared], index)
        # By position: the name of the cache argument differs between releases.
        output = model(torch.tensor([context[shared:]]), None, None, past, logits_to_keep=1)
        recent.append((context, [(layer.keys, layer.values) for layer in past.layers]))
        return output.logits[0, -1]

    return predict


def _shared_length(left, right):
    differences = (index for index, (a, b) in enumerate(zip(left, right, strict=False)) if a != b)
    return next(differences, min(len(left), len(right)))
