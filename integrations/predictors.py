"""Models for tests, as functions from a tuple of token ids to the next logits, a float32 NumPy array."""

import functools

import numpy as np


class Scripted:
    """Wants each context to grow into one of the given texts, in the longest tokens, and then to end."""

    def __init__(self, vocabulary, *texts):
        self.vocabulary = vocabulary
        self.texts = [text if isinstance(text, bytes) else text.encode() for text in texts]
        self.contexts = []

    def __call__(self, context):
        self.contexts.append(context)
        written = spell(self.vocabulary, context)
        rest = next((text[len(written) :] for text in self.texts if text.startswith(written)), b"")
        logits = flat(self.vocabulary)
        logits[self.vocabulary.eos_token_ids[0]] = 30
        for rank, token in enumerate(self.vocabulary._tree.prefixes_of(rest)):
            logits[token] = 60 + rank
        return logits


class Noisy:
    """Knows nothing, but likes the tokens that close things, so that documents finish."""

    def __init__(self, vocabulary, seed=0):
        self.seed = seed
        self.liking = _closers(vocabulary)

    def __call__(self, context):
        generator = np.random.default_rng(hash((self.seed, *context)) % 2**32)
        return generator.standard_normal(len(self.liking), np.float32) + self.liking


@functools.cache
def _closers(vocabulary):
    return np.float32([4 * (piece in (b'"', b"}", b"]", b",")) for piece in vocabulary.pieces])


def flat(vocabulary, value=0):
    return np.full(len(vocabulary), value, np.float32)


def spell(vocabulary, ids):
    return b"".join(vocabulary.pieces[token] or b"" for token in ids)
