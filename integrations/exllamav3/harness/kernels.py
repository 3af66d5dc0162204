"""Plain twins of the few functions of ExLlamaV3's CUDA extension that its generator and samplers call."""

import numpy as np
import torch


def generator_stage_decode(arena, width, pages, positions, rope_offsets, batch_ids, ids, page_ids, offsets):
    """Writes each row's pages and position for the model, and gathers the token that it reads next."""
    table, lengths = arena[: len(pages) * width].view(-1, width).zero_(), arena[len(pages) * width :]
    for row, own in enumerate(pages):
        table[row, : own.numel()] = own.flatten()[:width]
        lengths[row] = positions[row]
    for row, sequence in enumerate(ids):
        batch_ids[row, 0] = page_ids[row][0, offsets[row]] = sequence[0, positions[row]]


def count_match_tensor(left, right, most):
    length = min(most, left.numel(), right.numel())
    return int((left[0, :length] == right[0, :length]).cumprod(0).sum())


def partial_strings_match(text, offsets, strings):
    """Where the first of the strings starts; -2 if one may be starting before that; else -1. In UTF-32."""
    text, bounds = text.tobytes().decode("utf-32-le"), offsets.view(np.int32)
    wanted = [piece.tobytes().decode("utf-32-le") for piece in np.split(strings, bounds[1:-1])]
    for start in range(len(text)):
        if any(text.startswith(string, start) for string in wanted):
            return start
        if any(string.startswith(text[start:]) for string in wanted):
            return -2
    return -1


def apply_logit_bitmask(logits, masked, bitmask):
    bits = np.unpackbits(bitmask.numpy().view(np.uint8), count=logits.shape[1], bitorder="little")
    masked.copy_(logits).masked_fill_(torch.from_numpy(bits == 0), -torch.inf)


def gumbel_noise_f32(logits, noisy, seed):
    noisy.copy_(logits + torch.from_numpy(np.random.default_rng(seed).gumbel(size=logits.shape)))


gumbel_noise_f16 = gumbel_noise_f32


def gumbel_noise_log(probabilities, noisy, seed):
    gumbel_noise_f32(probabilities.log(), noisy, seed)


def cache_rotate(pages, moves, spare):
    """Defragments the cache. `moves` holds pairs of a target and a source, where -1 is the spare page."""
    for target, source in moves.view(-1, 2).tolist():
        (spare if target < 0 else pages[target]).copy_(spare if source < 0 else pages[source])


def exl3_moe_cpu_core_order():
    """From 1.7, importing the engine plans its workers for experts on the CPU. This says: layout unknown."""
    return [], 0


def exl3_moe_cpu_set_memops(enabled):
    """Also called on import. No such worker ever starts here."""


class BC_SAM:
    """For n-gram drafts: finds where the longest end of a sequence occurred before."""

    def accept_tensor(self, sequence):
        text, found = "".join(map(chr, sequence[0].tolist())), (0, 0)
        for length in range(1, len(text)):
            if (start := text.find(text[-length:], 0, -1)) < 0:
                break
            found = start, start + length
        return found
