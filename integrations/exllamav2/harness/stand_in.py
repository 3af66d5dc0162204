"""Stand-ins for the two CUDA classes that ExLlamaV2's generators drive: the model and its cache.

The cache keeps a token id where the real one keeps keys and values. So the engine's own paging, prefix
reuse and rewinding decide which context the model sees, and a fault in them changes the output.
"""

import functools
from collections import deque

import torch
from transformers import AutoModelForCausalLM, DynamicCache


class Cache:
    def __init__(self, model, batch_size=1, max_seq_len=-1, lazy=False):
        self.batch_size = batch_size
        self.max_seq_len = model.config.max_seq_len if max_seq_len == -1 else max_seq_len
        self.current_seq_len = 0
        self._tensor = torch.zeros((1, self.max_seq_len, 1, 1), dtype=torch.long)
        self.tokens = self._tensor.view(-1).numpy()

    def all_tensors(self):
        return [self._tensor]

    def copy_states(self, target, source_start, length, target_start, *_):
        target.tokens[target_start : target_start + length] = self.tokens[
            source_start : source_start + length
        ]


def rotate_pages(pages, order, buffer):
    """The CUDA kernel that defragments the cache: each page in `order` takes the contents of the next."""
    pages[order] = pages[order.roll(-1)]


class Model:
    """`predict` maps a tuple of token ids to the next logits. By default transformers runs the model."""

    def __init__(self, config, predict=None):
        self.config = config
        self.predict = predict or transformers_predictor(config.model_dir)
        self.batch_sizes = []

    def load_autosplit(self, cache, progress=False):
        """The weights are loaded already."""

    def forward(self, input_ids, cache, preprocess_only=False, **_):
        start = cache.current_seq_len
        cache.current_seq_len += input_ids.shape[1]
        return self._run(input_ids, cache, [range(cache.max_seq_len)], [start], preprocess_only)

    def forward_chunk(self, input_ids, cache, attn_params, preprocess_only=False, **_):
        if attn_params.paged:
            size = attn_params.page_size
            slots = [
                [page * size + offset for page in pages for offset in range(size)]
                for pages in attn_params.block_index.tolist()
            ]
            starts = attn_params.cache_seqlens.tolist()
        else:
            slots, starts = [range(cache.max_seq_len)], [attn_params.past_len]
        return {"logits": self._run(input_ids, cache, slots, starts, preprocess_only)}

    def _run(self, input_ids, cache, slots, starts, preprocess_only):
        self.batch_sizes.append(len(input_ids))
        padded_width = -(-self.config.vocab_size // 32) * 32
        logits = None if preprocess_only else torch.full((*input_ids.shape, padded_width), -65504.0)
        for row, tokens in enumerate(input_ids.tolist()):
            for column, token in enumerate(tokens):
                position = starts[row] + column
                cache.tokens[slots[row][position]] = token
                if logits is not None:
                    context = tuple(cache.tokens[slots[row][: position + 1]].tolist())
                    logits[row, column, : self.config.vocab_size] = torch.as_tensor(self.predict(context))
        return logits


@functools.cache
def transformers_predictor(folder):
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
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
