"""Stand-ins for the two CUDA classes that ExLlamaV2's generators drive: the model and its cache.

The cache keeps a token id where the real one keeps keys and values. So the engine's own paging, prefix
reuse and rewinding decide which context the model sees, and a fault in them changes the output.
"""

import torch

from integrations import real_model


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
        self.predict = predict or real_model.predictor(config.model_dir)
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
