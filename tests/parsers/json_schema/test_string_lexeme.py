import json
import random

import pytest

from lmfe_heal.parsers.json_schema.string_lexeme import CLOSED, string_dfa
from lmfe_heal.parsers.regex.language import ANY
from lmfe_heal.parsers.regex.word_lists import one_of
from tests.parsers.regex.random_patterns import language_of, random_word

SOURCES = [
    "(?s).*",
    r"\w{1,3}",
    '["\\\\/\\x00-\\x1f]+',
    "é|😀a|😁bb|\ud7ff|\ue000",
    r"[\U0001f3ff-\U0001f400]+x",
    r"(?!.*b)[a-cß]{2}",
]


def run(state, data):
    for byte in data:
        state = state and state.step(byte)
    return state


def spell(char, rng):
    units = char.encode("utf-16-be").hex(" ", 2).split()
    escaped = "".join("\\u" + "".join(rng.choice([d, d.upper()]) for d in unit) for unit in units)
    return rng.choice([escaped, json.dumps(char, ensure_ascii=False)[1:-1].replace("/", "\\/")]).encode()


def reachable(start):
    states, seen = [start], {start}
    for state in states:
        fresh = {state.step(byte) for byte in range(256)} - seen - {None}
        seen |= fresh
        states += fresh
    return states


@pytest.mark.parametrize("source", SOURCES, ids=ascii)
def test_every_spelling_of_a_word_is_read_and_counted(source):
    rng, language = random.Random(0), language_of(source)
    for _ in range(200):
        word, state = random_word(language, rng), string_dfa(language)
        for index, char in enumerate(word):
            *head, last = spell(char, rng)
            for byte in head:
                state = state.step(byte)
                assert not state.counts and not hasattr(state, "language")
                assert state.fits(len(word) - index, len(word) - index) and not state.fits(0, 0)
            state = state.step(last)
            assert state.counts and state is string_dfa(language.after(word[: index + 1]))
        assert state.step(ord('"')) is CLOSED


@pytest.mark.parametrize("source", SOURCES, ids=ascii)
def test_every_walk_ends_in_a_word(source):
    rng, language = random.Random(0), language_of(source)
    for _ in range(60):
        state, data = string_dfa(language), b'"'
        while state is not CLOSED:
            target = rng.choice(list(dict.fromkeys(filter(None, map(state.step, range(256))))))
            data += bytes([rng.choice([byte for byte in range(256) if state.step(byte) is target])])
            state = target
        assert language.matches(json.loads(data.decode())), data


@pytest.mark.parametrize("source", SOURCES, ids=ascii)
def test_no_state_is_a_dead_end(source):
    states, alive = reachable(string_dfa(language_of(source))), {CLOSED}
    targets = {state: set(state.row()[1]) for state in states}
    while fresh := {state for state in states if state not in alive and targets[state] & alive}:
        alive |= fresh
    assert alive == set(states)


@pytest.mark.parametrize(
    "data",
    [
        b"\n",
        b"\\x",
        b"\\udc",
        b'\\ud800"',
        b"\\ud800\\u0",
        b"\\ud800\\ud8",
        b"\xc0",
        b"\xe0\x9f",
        b"\xed\xa0",
        b"\xf4\x90",
    ],
)
def test_bad_bytes_are_rejected_at_once(data):
    assert run(string_dfa(ANY), data[:-1]) and not run(string_dfa(ANY), data)


def test_equal_states_are_one_object():
    start = string_dfa(ANY)
    assert run(start, b"\xc3") is run(start, b"\xe4\xb8") is run(start, b"\xf0\x9f\x98")
    assert run(start, b"\\u00") is run(start, b"\\ud83d\\ude")


def test_lengths_include_the_half_written_character():
    assert run(string_dfa(language_of("éa+")), b"\xc3").stretches_from() == 2
    assert run(string_dfa(language_of("éaa+|è")), b"\xc3").stretches_from() is None
    inside = run(string_dfa(one_of(["é", "èaa"])), b"\\u00")
    assert [inside.fits(n, n) for n in range(5)] == [False, True, False, True, False]
    assert CLOSED.fits(0, 0) and not CLOSED.fits(1, None)
