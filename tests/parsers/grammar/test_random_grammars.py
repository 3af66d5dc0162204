"""Random grammars against Lark, `re` and brute force. LMFE_HEAL_GRAMMAR_SEEDS=first:last runs other seeds."""

import contextlib
import os
import random
import re

import lark
import pytest

from lmfe_heal import GrammarError, GrammarParser, Matcher, RegexParser, SequenceParser
from lmfe_heal.masking.budget.steps import shortest_tokens
from lmfe_heal.masking.matcher import step_of
from lmfe_heal.parsers.grammar.lexing import guards
from lmfe_heal.parsers.grammar.lexing.programs import Program
from lmfe_heal.parsers.grammar.lexing.states import matching
from lmfe_heal.parsers.grammar.reading.lark_terminals import node_of
from tests.parsers.grammar.random_grammars import derived, random_gbnf, random_lark, small_vocabulary, texts
from tests.support.budgets import needed, spend
from tests.support.limits import UNTIMED
from tests.support.oracle import lark_parses
from tests.support.walking import brute_force

SEEDS = range(*map(int, os.environ.get("LMFE_HEAL_GRAMMAR_SEEDS", "0:40").split(":")))
GBNF_VOCABULARY, LARK_VOCABULARY = small_vocabulary("abé"), small_vocabulary("abc ")


def check_walks(parser, vocabulary, chance, is_valid):
    """Masks are exact, a whole output is always within reach, and the oracle accepts it."""
    matcher, end = Matcher(parser, vocabulary), vocabulary.eos_token_ids[0]
    text = b""
    for _ in range(5):
        allowed = matcher.allowed_tokens()
        assert allowed == brute_force(step_of(matcher).state, vocabulary), text
        if allowed == [end]:
            break
        token = chance.choice(
            [token for token in allowed if token > 255 and token != end] or [*{*allowed} - {end}]
        )
        matcher.advance(token)
        text += vocabulary.pieces[token]
        assert is_valid(finished(matcher, vocabulary, text))
    for slack in (0, 1, 4):
        budget = slack + needed(lambda max_tokens: Matcher(parser, vocabulary, max_tokens=max_tokens))
        assert is_valid(
            spend(Matcher(parser, vocabulary, max_tokens=budget), vocabulary, chance, budget).decode()
        )


def finished(matcher, vocabulary, text):
    ahead = matcher.copy()
    for token in shortest_tokens(step_of(ahead), vocabulary):
        ahead.advance(token)
        text += vocabulary.pieces[token]
    assert ahead.can_end(), text
    return text.decode()


@pytest.mark.parametrize("seed", SEEDS)
def test_gbnf_is_what_its_rules_derive(seed):
    chance = random.Random(seed)
    text, rules = random_gbnf(chance)
    words = derived(rules, 5)
    try:
        parser = GrammarParser(text, limits=UNTIMED)
    except GrammarError:
        assert not words
        return
    assert {each for each in texts("abé", 5) if parser.matches(each)} == words, text
    check_walks(
        parser, GBNF_VOCABULARY, chance, lambda each: each in words if len(each) < 6 else parser.matches(each)
    )

    around = SequenceParser([parser, RegexParser("a?b"), parser])
    short = [word for word in words if len(word) < 4]
    joined = {first + middle + last for first in short for middle in ("ab", "b") for last in short}
    assert {each for each in texts("abé", 4) if around.matches(each)} == {
        each for each in joined if len(each) < 5
    }
    check_walks(around, GBNF_VOCABULARY, chance, around.matches)


@pytest.mark.parametrize("seed", SEEDS)
def test_lark_is_what_lark_parses(seed):
    chance = random.Random(seed)
    oracle = None
    while oracle is None:  # Lark rejects rules that repeat themselves once optional parts are written out.
        with contextlib.suppress(lark.GrammarError):
            oracle = lark.Lark(text := random_lark(chance), ambiguity="forest")
    words = {each for each in texts("abc ", 4) if lark_parses(oracle, each)}
    try:
        parser = GrammarParser(text, limits=UNTIMED)
    except GrammarError:
        assert not words, text
        return
    ours = {each for each in texts("abc ", 4) if parser.matches(each)}
    has_keywords = "%ignore" in text and re.search(r"\]\+|a\+|\)\+/|\]\*\(", text)
    assert ours <= words if has_keywords else ours == words, text
    check_walks(parser, LARK_VOCABULARY, chance, lambda each: lark_parses(oracle, each))


def random_pattern(chance, depth=0):
    kind = chance.random() + 0.2 * depth
    if kind > 0.85:
        return chance.choice(["a", "b", "c", "[ab]", ".", "", "$", "(?<=a)", "(?<!ab)", r"\b"])
    first, second = random_pattern(chance, depth + 1), random_pattern(chance, depth + 1)
    repeat = chance.choice(["*", "+", "?", "{1,2}", "{0,3}"]) + chance.choice(["", "", "?"])
    forms = [first + second] * 3 + [f"(?:{first}|{second})", f"(?:{first}){repeat}"] * 2
    return chance.choice([*forms, f"{first}(?{chance.choice('=!')}{second})"])


@pytest.mark.parametrize("seed", SEEDS)
def test_a_terminal_ends_where_re_match_does(seed):
    chance = random.Random(seed)
    for _ in range(5):
        pattern = chance.choice(["a", "[ab]"]) + random_pattern(chance) + random_pattern(chance)
        start = matching(Program(node_of(pattern), pattern))
        for text in texts("ab ", 4):
            state, ends = start, []
            for char in text:
                ends = [guards.after(guard, ord(char)) for guard in ends]
                state = state and state.after(ord(char))
                ends.append(guards.any_of(*[end.guard for end in (state.ends if state else ())]))
            found = [length for length, guard in enumerate(ends, 1) if guards.holds_at_end(guard)]
            assert found == [match.end() for match in [re.match(pattern, text)] if match], (pattern, text)
