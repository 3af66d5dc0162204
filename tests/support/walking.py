"""Seeded random walks over the masks, and brute force to check the masks with."""

import itertools

from lmfe_heal import Matcher, Vocabulary
from lmfe_heal.parsers.engine.tables import Tables
from lmfe_heal.parsers.public.base import recognizer_of
from tests.support.limits import UNTIMED

BYTES = Vocabulary([*(bytes([byte]) for byte in range(256)), None], eos_token_ids=[256])


def tangled_vocabulary(chance, size=1500):
    """Every byte, and tokens that run across keys, values and escapes as no real vocabulary's do."""
    parts = [
        *'""""::,,,[]{}  abc012.-e\\',
        '":',
        '",',
        ',"',
        '"a"',
        '"b":',
        "null",
        "true",
        "\\u0061",
        "é",
        "\\n",
    ]
    pieces = {"".join(chance.choices(parts, k=chance.randint(2, 7))).encode() for _ in range(size)}
    halves = [b"\xc3", b'\xa9"', b'\xa9":', b"a\xc3", b'"', b"a"]
    pieces = [*(bytes([byte]) for byte in range(256)), *sorted(pieces), *halves, None]
    return Vocabulary(pieces, eos_token_ids=[len(pieces) - 1])


def brute_force(state, vocabulary):
    """The tokens that the state accepts, found by trying each one, with tables that no matcher has used."""
    return Tables(UNTIMED).run(_tried_singly, state, vocabulary)


def _tried_singly(state, vocabulary):
    ends = vocabulary.eos_token_ids
    opening = {byte for byte in range(256) if state.feed(bytes([byte]))}
    allowed = [
        token
        for token, piece in enumerate(vocabulary.pieces)
        if piece and piece[0] in opening and token not in ends and state.feed(piece)
    ]
    return sorted([*allowed, *ends]) if state.can_end() else allowed


def walk(parser, vocabulary, chance, *, check_masks=False, prefill=None, steps=200):
    """A finished output, or None if the walk ran too long. A dead end raises."""
    if prefill is None:
        matcher, state, text = Matcher(parser, vocabulary), recognizer_of(parser).start(), b""
    else:
        from lmfe_heal.masking.matcher import matcher_at
        from lmfe_heal.masking.steps import StateStep, masks_for

        state, text = recognizer_of(parser).resume(prefill), prefill
        matcher = matcher_at(StateStep(state, masks_for(recognizer_of(parser), vocabulary)), vocabulary)
    pieces = vocabulary.pieces
    for step in range(steps):
        allowed = matcher.allowed_tokens()
        if check_masks:
            expected = brute_force(state, vocabulary)
            wrong = [pieces[token] for token in set(allowed) ^ set(expected)]
            assert allowed == expected, f"after {text!r} the mask is wrong for {wrong[:10]}"
        if matcher.can_end() and (len(allowed) == 1 or chance.random() < 0.5):
            return text
        token = _choose(
            [t for t in allowed if t not in vocabulary.eos_token_ids], pieces, chance, step / steps
        )
        matcher.advance(token)
        text += pieces[token]
        for byte in pieces[token] if check_masks else ():
            state = state.feed(bytes([byte]))
    return None


def _choose(allowed, pieces, chance, lateness):
    """Uniform choice would wander in a string or in whitespace for ever, so it leans to what moves on."""
    for wanted, odds in ((b"]}", lateness * 2), (b'"', 0.4), (b",:", 0.4), (b"abc012", 0.6)):
        if chance.random() < odds:
            sample = allowed if len(allowed) < 3000 else itertools.chain(allowed[:3000], allowed[-3000:])
            leaning = [token for token in sample if any(byte in pieces[token] for byte in wanted)]
            if leaning:
                return chance.choice(leaning)
    solid = [token for token in allowed[:3000] if pieces[token].strip()]
    return chance.choice(solid if solid and len(allowed) < 3000 and chance.random() < 0.9 else allowed)
