"""Paged attention and sampling in plain torch. A cache is (blocks, heads, block size, head size)."""

import torch
from torch.nn.functional import scaled_dot_product_attention


def write_cache(key, value, key_cache, value_cache, slots, isa, **_):
    used = torch.nonzero(slots >= 0).flatten()
    blocks, offsets = slots[used] // key_cache.shape[2], slots[used] % key_cache.shape[2]
    key_cache[blocks, :, offsets] = key[used]
    value_cache[blocks, :, offsets] = value[used]


def attend(*, query, key_cache, value_cache, output, query_start_loc, seq_lens, scale, block_table, **_):
    starts = query_start_loc.tolist()
    for start, end, length, table in zip(starts, starts[1:], seq_lens.tolist(), block_table, strict=False):
        blocks = table[: -(-length // key_cache.shape[2])].long()
        keys, values = (
            cache[blocks].transpose(0, 1).flatten(1, 2)[:, :length] for cache in (key_cache, value_cache)
        )
        visible = torch.ones(end - start, length, dtype=torch.bool).tril(length - (end - start))
        queries = query[start:end].transpose(0, 1)
        attended = scaled_dot_product_attention(queries, keys, values, visible, scale=scale, enable_gqa=True)
        output[start:end] = attended.transpose(0, 1)


def sample(logits, slots, temperatures, seeds, positions, **_):
    """vLLM's own kernel runs in the interpreter too, but takes a large part of a second for each row."""
    scores = logits.to(torch.float32, copy=True)
    for row, slot, position in zip(scores, slots.tolist(), positions.tolist(), strict=True):
        if temperatures[slot] > 0:
            generator = torch.Generator().manual_seed(hash((int(seeds[slot]), position)) % 2**32)
            row -= torch.empty_like(row).exponential_(generator=generator).log()
    return scores.argmax(dim=-1)
