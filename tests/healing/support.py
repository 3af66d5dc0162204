"""What the healing tests share: a tiny trained BPE, and brute-force views of a healed prompt."""

import random
from functools import cache

import numpy as np
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

from lmfe_heal import Vocabulary, heal

MODES = ["0", "1", "d1", "d", "r3", "cover", "auto"]
ALPHABET = "als '1\n"
_GROUPS_OF_DIGITS = r"'s|'ll|[^\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+\n*|\s*\n+|\s+(?!\S)|\s+"


def spell(vocabulary, ids):
    return b"".join(vocabulary.pieces[token] or b"" for token in ids)


def encode(vocabulary, text):
    return heal(text, vocabulary, mode=0).input_ids


def walk(matcher, ids):
    for token in ids:
        matcher.advance(token)
    return matcher


def can_write(matcher, vocabulary, data):
    """Whether some allowed tokens spell `data` and may end there."""
    if not data:
        return matcher.can_end()
    row = np.empty((len(vocabulary) + 31) // 32, np.int32)
    matcher.fill_bitmask(row)
    return any(
        can_write(walk(matcher.copy(), [token]), vocabulary, data[len(vocabulary.pieces[token]) :])
        for token in reversed(vocabulary._tree.prefixes_of(data))
        if row[token // 32] >> token % 32 & 1
    )


def coverings(healed, vocabulary):
    """Every allowed token sequence from the prompt's start up to the token that reaches its end."""
    found, unexplored = set(), [((), healed.matcher())]
    while unexplored:
        path, matcher = unexplored.pop()
        if len(spell(vocabulary, path)) >= len(healed.pending):
            found.add((*healed.input_ids, *path))
        else:
            unexplored += [((*path, t), walk(matcher.copy(), [t])) for t in matcher.allowed_tokens()]
    return found


def covering_of(vocabulary, ids, size):
    """The first of `ids` that spell `size` bytes or more."""
    for count, token in enumerate(ids, 1):
        size -= len(vocabulary.pieces[token] or b"")
        if size <= 0:
            return tuple(ids[:count])
    raise AssertionError("the ids are too short")


def random_text(rng, words):
    return "".join(rng.choices(["a", "l", "s", "all", "la", "'s", "'ll", "1", "11", " ", " ", "\n"], k=words))


@cache
def tiny_bpe(kind):
    """A real BPE over `ALPHABET`, small enough to try every continuation of a prompt."""
    tokenizer = Tokenizer(models.BPE())
    if kind == "sentencepiece":
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
        tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex("▁+[^▁]*"), "isolated")
        tokenizer.decoder = decoders.Replace("▁", " ")
    else:
        as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=kind == "gpt2")
        split = [] if kind == "gpt2" else [pre_tokenizers.Split(Regex(_GROUPS_OF_DIGITS), "isolated")]
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*split, as_bytes])
    rng = random.Random(0)
    trainer = trainers.BpeTrainer(
        vocab_size=50, special_tokens=["<end>"], max_token_length=4, show_progress=False
    )
    tokenizer.train_from_iterator((random_text(rng, 30) for _ in range(300)), trainer)
    return Vocabulary.from_tokenizer(tokenizer, eos_token_ids=[0])
