"""Seeded random patterns that use every feature, and the short texts to try them on."""

from itertools import product

from lmfe_heal.parsers.regex.dialects import Dialect
from lmfe_heal.parsers.regex.linking import whole_match
from lmfe_heal.parsers.regex.lowering import Lowering
from lmfe_heal.parsers.regex.syntax import Reader

ALPHABET = "aAb1 \né"
TEXTS = ["".join(chars) for size in range(4) for chars in product(ALPHABET, repeat=size)] + [
    "".join(chars) for size in (4, 5, 6) for chars in product("ab", repeat=size)
]

ATOMS = [
    *"aaabbb1 é.A",
    r"\n",
    r"\d",
    r"\D",
    r"\w",
    r"\W",
    r"\s",
    r"\S",
    "[ab]",
    "[^a]",
    r"[^\W1]",
    r"[\s\S]",
]
COUNTS = ["*", "+", "?", "{2}", "{0,2}", "{1,3}", "{2,}", "{2,3}", "{0}"]


def fixed_width(rng, width, depth, **features):
    """What `re` takes in a lookbehind."""
    parts = [rng.choice(ATOMS) for _ in range(width)]
    if rng.random() < 0.4:
        parts.insert(rng.randint(0, width), assertion(rng, depth, **features))
    text = "".join(parts)
    return f"{text}|{fixed_width(rng, width, 0, **features)}" if rng.random() < 0.2 else text


def assertion(rng, depth, **features):
    if depth <= 0 or rng.random() < 0.35:
        return rng.choice(["^", "$", r"\b", r"\B", *([r"\A", r"\Z"] if features.get("python") else [])])
    if rng.random() < 0.5:
        return f"(?{rng.choice('=!')}{pattern(rng, depth - 1, **features)})"
    return f"(?<{rng.choice('=!')}{fixed_width(rng, rng.randint(0, 2), depth - 1, **features)})"


def pattern(rng, depth=3, *, python=False, assertions=True):
    """`python` adds the syntax that ECMA-262 lacks."""
    features = {"python": python, "assertions": assertions}

    def item():
        roll = rng.random()
        if assertions and roll < 0.25:
            return assertion(rng, depth, **features)
        text = rng.choice(ATOMS)
        if depth > 0 and roll > 0.65:
            opener = rng.choice(["(", "(?:", *(["(?i:", "(?s:", "(?m:", "(?a:", "(?-i:"] if python else [])])
            text = f"{opener}{pattern(rng, depth - 1, **features)})"
        return text + rng.choice(COUNTS) + rng.choice(["", "", "?"]) if rng.random() < 0.5 else text

    options = [
        "".join(item() for _ in range(rng.choice([0, 1, 1, 2, 2, 3]))) for _ in range(rng.choice([1, 1, 2]))
    ]
    return "|".join(options)


def language_of(source):
    return whole_match(Lowering(Dialect.PYTHON).lower(Reader(source).read()))


def random_word(language, rng):
    """A word of the language, with the edges of its classes well represented."""
    word = ""
    while True:
        moves = language.live_moves()
        if language.accepts_empty and (not moves or rng.random() < 0.15):
            return word
        if len(word) > 80:
            return word + next(language.words())
        chars, language = rng.choice(moves)
        start, stop = rng.choice(list(chars.ranges()))
        word += chr(rng.choice([start, stop - 1, rng.randrange(start, stop)]))
