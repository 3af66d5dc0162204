"""Random walks under a token budget."""

import pytest

from lmfe_heal import BudgetError


def needed(make):
    """The smallest budget that `make(max_tokens=)` accepts."""
    try:
        make(max_tokens=0)
    except BudgetError as error:
        return error.needed
    return 0


def spend(matcher, vocabulary, chance, budget, *, lean=0.0):
    """Samples uniformly, and ends only when it must. With `lean`, it often prefers punctuation."""
    pieces, text = vocabulary.pieces, b""
    for _ in range(budget + 1):
        allowed = [token for token in matcher.allowed_tokens() if token not in vocabulary.eos_token_ids]
        if not allowed:
            assert matcher.can_end()
            return text
        if chance.random() < lean:
            wanted = chance.choice([b'"', b",", b"[{", b"ab01", b"\\u06"])
            allowed = [t for t in allowed[:2000] if any(byte in wanted for byte in pieces[t])] or allowed
        token = chance.choice(allowed)
        matcher.advance(token)
        text += pieces[token] or b""
    pytest.fail(f"{text!r} went past the budget of {budget}")
