"""Seeded random grammars over a few characters, and a recogniser for them that shares no code with ours."""

import itertools
import json

from lmfe_heal import Vocabulary

RULES = ("root", "x", "y")
PATTERNS = (
    *('"a"', '"b"', '"ab"', '"c"', '"aa"', '" "', '"ba"i', '"a".."b"'),
    *("/a+/", "/[ab]+/", "/a|ab/", "/ab|a/", "/a(bc)?/", "/a.*?c/", "/a.*c/", "/b(?!a)/", "/a(?=bc)/"),
    *("/[ab]{1,2}/", "/c[ab]*(?<!a)c/", "/(?<!a)b/", r"/\bab?\b/", "/a$/", "/(a|bc)+/", "/b +/"),
)
IGNORED = ("", "", '%ignore " "', "%ignore / +/", '%ignore " "\n%ignore /cc[^ ]*/', "%ignore /c /")


def texts(alphabet, longest):
    return [
        "".join(chars) for size in range(longest + 1) for chars in itertools.product(alphabet, repeat=size)
    ]


def small_vocabulary(alphabet):
    """Every byte, and every text of up to three of these characters."""
    pieces = [*(bytes([byte]) for byte in range(256)), *(t.encode() for t in texts(alphabet, 3) if t[1:])]
    return Vocabulary([*pieces, None], eos_token_ids=[len(pieces)])


def expression(chance, leaf, depth=0):
    kind = chance.random() + 0.25 * depth
    if kind > 0.8:
        return ("name", chance.choice(RULES)) if chance.random() < 0.35 else ("leaf", leaf())
    if kind > 0.65:
        return (
            "repeat",
            expression(chance, leaf, depth + 1),
            *chance.choice([(0, 1), (0, None), (1, None), (2, 3), (0, 4)]),
        )
    parts = [expression(chance, leaf, depth + 1) for _ in range(chance.choice([2, 2, 3]))]
    return ("series", parts) if chance.random() < 0.55 else ("choice", parts)


def written(item, leaf, counts):
    kind, part, *bounds = item
    if kind in ("name", "leaf"):
        return part if kind == "name" else leaf(part)
    if kind == "repeat":
        sign = {(0, 1): "?", (0, None): "*", (1, None): "+"}.get(tuple(bounds)) or counts.format(*bounds)
        return f"({written(part, leaf, counts)}){sign}"
    return "(" + (" " if kind == "series" else " | ").join(written(each, leaf, counts) for each in part) + ")"


def random_gbnf(chance):
    """Its text, and its rules. A leaf is a tuple of words: one, or the characters of a class."""
    leaves = [("a",), ("b",), ("ab",), ("",), ("é",), ("a", "b"), ("a", "é"), ("bb",)]
    rules = {name: expression(chance, lambda: chance.choice(leaves)) for name in RULES}

    def leaf(words):
        return json.dumps(words[0]) if len(words) == 1 else f"[{''.join(words)}]"

    return "\n".join(f"{name} ::= {written(rule, leaf, '{{{},{}}}')}" for name, rule in rules.items()), rules


def random_lark(chance):
    patterns = chance.sample(PATTERNS, 4)
    rules = {name: expression(chance, lambda: chance.choice(patterns)) for name in RULES}
    lines = [f"{name}: {written(rule, str, '~{}..{}')}" for name, rule in rules.items()]
    return "\n".join(["start: root", *lines, chance.choice(IGNORED)])


def derived(rules, longest):
    """Every text of the root up to a length: the sets grow until none changes."""
    found = {name: set() for name in rules}

    def joined(heads, tails):
        return {head + tail for head in heads for tail in tails if len(head + tail) <= longest}

    def words(item):
        kind, part, *bounds = item
        if kind in ("name", "leaf"):
            return found[part] if kind == "name" else set(part)
        if kind == "choice":
            return set().union(*map(words, part))
        series, all_rounds = {""}, set()
        if kind == "series":
            for each in part:
                series = joined(series, words(each))
            return series
        body = words(part)
        for count in range(1 + (bounds[1] or longest + 1)):
            all_rounds |= series if count >= bounds[0] else set()
            series = joined(series, body)
        return all_rounds

    while (grown := {name: words(rule) for name, rule in rules.items()}) != found:
        found = grown
    return found["root"]
