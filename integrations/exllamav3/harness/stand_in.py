"""Stand-ins for the two CUDA classes that ExLlamaV3's generator drives: the model and its cache.

The cache keeps a token id where the real one keeps keys and values. So the engine's own paging, prefix
reuse and rewinding decide which context the model sees, and a fault in them changes the output.
"""

import torch

from integrations import real_model

PAGE_SIZE = 256


class Cache:
    initialized = True

    def __init__(self, model, max_num_tokens):
        self.model = model
        self.max_num_tokens = max_num_tokens
        self.pages = torch.zeros((max_num_tokens // PAGE_SIZE, PAGE_SIZE), dtype=torch.long)

    def get_all_tensors(self):
        return [self.pages]

    def pages_rewritten(self):
        """From 1.7, called after defragmenting. Nothing here is derived from the pages."""

    def copy_page(self, target, source_page, target_page, length):
        target.pages[target_page, :length] = self.pages[source_page, :length]


class Model:
    """`predict` maps a tuple of token ids to the next logits. By default transformers runs the model."""

    loaded_tp = False
    output_device = torch.device("cpu")

    def __init__(self, config, predict=None):
        self.config = config
        self.caps = {}
        self.predict = predict or real_model.predictor(config.directory)
        self.batch_sizes = []

    @classmethod
    def from_config(cls, config):
        return cls(config)

    def load(self, **_):
        """The weights are loaded already."""

    def prefetch_tokens(self, token_ids):
        """There is nothing to fetch."""

    def get_cache_layers(self):
        return []

    def prefill(self, input_ids, params):
        """Writes the tokens into the cache, and gives all that it then holds for each row."""
        self.batch_sizes.append(len(input_ids))
        slots, contexts = params["cache"].pages.view(-1), []
        for ids, pages, start in zip(input_ids, params["block_table"], params["cache_seqlens"], strict=True):
            positions = torch.arange(start + len(ids))
            own = pages[positions // PAGE_SIZE].long() * PAGE_SIZE + positions % PAGE_SIZE
            slots[own[start:]] = ids
            contexts.append(tuple(slots[own].tolist()))
        return contexts

    def forward(self, input_ids, params):
        count, width = input_ids.shape[1], self.config.vocab_size
        logits = torch.zeros((*input_ids.shape, -(-width // 32) * 32))
        for row, context in enumerate(self.prefill(input_ids, params)):
            for column in range(count):
                seen = context[: len(context) - count + column + 1]
                logits[row, column, :width] = torch.as_tensor(self.predict(seen))
        return logits
