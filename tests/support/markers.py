"""Walks over masks in which special tokens may come."""

from lmfe_heal import Matcher, Vocabulary
from lmfe_heal.masking.matcher import step_of


def with_special_tokens(vocabulary, *names):
    special = {name: len(vocabulary) + index for index, name in enumerate(names)}
    pieces = [*vocabulary.pieces, *[None] * len(names)]
    return Vocabulary(pieces, eos_token_ids=vocabulary.eos_token_ids, special_tokens=special)


def spelled(ids, vocabulary):
    names = {token: name.encode() for name, token in vocabulary.special_tokens.items()}
    return b"".join(vocabulary.pieces[token] or names[token] for token in ids).decode()


def follow(matcher, ids):
    """Takes the tokens, each of which the mask must allow."""
    for token in ids:
        assert token in matcher.allowed_tokens()
        matcher.advance(token)
    return matcher


def movable(matcher, vocabulary):
    """The tokens that `advance` takes, found by trying each one."""
    return [token for token in range(len(vocabulary)) if step_of(matcher).after(token, vocabulary)]


def spend_at_random(parser, vocabulary, chance, budget):
    """The ids of an output that ends only when it must. Special tokens get a fair chance."""
    matcher, ids = Matcher(parser, vocabulary, max_tokens=budget), []
    while allowed := [token for token in matcher.allowed_tokens() if token not in vocabulary.eos_token_ids]:
        special = [token for token in allowed if vocabulary.pieces[token] is None]
        ids.append(chance.choice(special if special and chance.random() < 0.2 else allowed))
        matcher.advance(ids[-1])
    assert matcher.can_end()
    assert len(ids) <= budget
    return ids
