"""No buffer and no failure makes the kernel crash, hang or leak. `.ci/sanitize` runs this too."""

import gc
import random
import sys
import tracemalloc
from array import array
from collections import Counter
from contextlib import suppress

import numpy as np
import pytest

from lmfe_heal import JsonSchemaParser, Matcher
from lmfe_heal.kernel import Bitmask, twin
from lmfe_heal.masking.matcher import step_of
from tests.kernel.samples import State, ints, random_automaton, random_pieces, random_word
from tests.support.walking import BYTES

native = pytest.importorskip("lmfe_heal.kernel._native")

REFUSALS = (TypeError, ValueError, IndexError, OverflowError, BufferError, AttributeError, OSError)
START = step_of(Matcher(JsonSchemaParser(), BYTES))


def good_calls(chance):
    pieces = (b"a", b"ab", *random_pieces(chance)[: chance.choice((5, 30, 200))])
    text, offsets, suffixes = native.concatenate(pieces)
    nodes, tokens = native.build_tree(text, offsets, suffixes)
    masks, state = START.masks, START.state
    return {
        "concatenate": [pieces],
        "bpe": [text, offsets, min],
        "build_tree": [text, offsets, suffixes],
        "tokens_below": [nodes, tokens, random_word(chance)[:2]],
        "descend": [nodes, tokens, (b"a", *sorted(b"a" + random_word(chance) for _ in range(5))), 0],
        "suffixes_below": [nodes, tokens, 1],
        "walk": [nodes, tokens, random_automaton(chance), True],
        "pack": [tokens, 7],
        "fill": [np.zeros(8, np.int32), 7, (tokens, Bitmask(bytes(28)))],
        "mask_logits": [np.zeros((2, 70), np.float32), np.ones((2, 2), np.int32), bytes(8), bytes(4)],
        "shielded": [nodes, len, (tokens,)],
        "stamp": [2],
        "feed": [masks.tables, state, b'{"a": [1, "b"]'],
        "advance": [masks, state, ord("{")],
        "allowed": [masks, state],
    }


def odd_int(chance, size):
    return chance.choice((-(2**31), -1, 0, size, size // 3, 2**31 - 1, chance.randint(0, size), 256 * size))


def scribble(chance, fields):
    for _ in range(chance.choice((1, 2, 20)) if fields else 0):
        at = chance.randrange(len(fields))
        fields[at] = chance.choice((odd_int(chance, len(fields)), chance.choice(fields), fields[at] ^ 256))


def spoiled(chance, value):
    """The value a little wrong, or something else altogether."""
    if isinstance(value, bytes) and chance.random() < 0.85:
        fields = array("i", value[: len(value) // 4 * 4])
        scribble(chance, fields)
        data = fields.tobytes()
        cut = data[: chance.randint(0, len(data))]
        # Unlike bytes, an array from NumPy ends where its allocation does, which is what a sanitizer sees.
        return chance.choice((data, *[np.array(fields, np.int32)] * 3, cut, memoryview(b"x" + data)[1:]))
    if isinstance(value, tuple) and chance.random() < 0.7:
        return (*value[1:], spoiled(chance, value[0]))
    if isinstance(value, int) and chance.random() < 0.7:
        return chance.choice((odd_int(chance, 40), 2**63 - 1, -(2**63), 2**80))
    kind = chance.choice(("i4", "i4", "f4", "f4", ">i4", "i8", "u1", "f2", "O"))
    grid = np.zeros([chance.choice((0, 1, 2, 8, 70)) for _ in range(chance.randint(1, 3))], kind)
    return chance.choice((grid, grid, grid.T, grid[..., ::-1], grid[..., ::2], None, "a", 1.5, [], b""))


def test_every_entry_point_is_fuzzed():
    assert set(good_calls(random.Random(0))) == {name for name in dir(native) if name[0] != "_"}


@pytest.mark.parametrize("seed", range(8))
def test_any_argument_gives_a_result_or_is_refused_and_is_let_go(seed):
    chance, outcomes = random.Random(seed), Counter()
    for _ in range(12):
        for name, good in good_calls(chance).items():
            for _ in range(25):
                at = chance.randrange(len(good))
                arguments = [*good[:at], spoiled(chance, good[at]), *good[at + 1 :]]
                del arguments[chance.choice((1, *[4] * 30)) :]
                watched = [value for value in arguments if isinstance(value, np.ndarray | memoryview | State)]
                before = list(map(sys.getrefcount, watched))
                try:
                    getattr(native, name)(*arguments)
                    outcomes["result"] += 1
                except REFUSALS:
                    outcomes["refusal"] += 1
                assert list(map(sys.getrefcount, watched)) == before, name
    assert min(outcomes["result"], outcomes["refusal"]) > 300


def test_the_twin_ends_on_a_damaged_tree_too():
    chance, refusals = random.Random(0), 0
    for _ in range(300):
        pieces = tuple(random_word(chance)[:3] for _ in range(8))
        nodes, tokens = twin.build_tree(*twin.concatenate(pieces))
        scribble(chance, fields := array("i", nodes))
        try:
            twin.walk(fields, tokens, random_automaton(chance), True)
            twin.descend(fields, tokens, (b"\xff\xff",), 0)
            twin.suffixes_below(fields, tokens, 1)
        except IndexError:
            refusals += 1
    assert 0 < refusals < 300


def test_a_tree_may_change_in_the_middle_of_a_walk():
    chance, refusals = random.Random(0), 0

    class Scribbler(State):
        def row(self):
            scribble(chance, fields)
            return self.classes, [Scribbler(chance)] * 3 + [None]

    for _ in range(200):
        nodes, tokens, *_ = good_calls(chance)["walk"]
        fields = array("i", nodes)
        try:
            inside = native.walk(fields, tokens, Scribbler(chance), True)[0]
            assert set(array("i", inside)) <= set(array("i", tokens))
        except IndexError:
            refusals += 1
    assert 0 < refusals < 200


def test_overlapping_ranges_of_tokens_do_not_multiply():
    size = 20_000
    leaves = [field for node in range(1, size) for field in (256, node + 1, size * (node % 2))]
    nodes, tokens = ints(0, size, 0, *leaves, 0, 0, size), bytes(4 * size)
    state = State(random.Random(0))
    state.followers, state.targets = bytes([1] * 256), [state] * 4
    with pytest.raises(IndexError):
        native.suffixes_below(nodes, tokens, 0)
    with pytest.raises(IndexError):
        native.walk(nodes, tokens, state, True)


class Misbehaving:
    """An automaton whose every answer is a new object, and whose n-th is wrong."""

    def __init__(self, answers):
        self.answers = answers

    def answer(self, right):
        wrong = next(self.answers, None)
        if isinstance(wrong, type):
            raise wrong
        return right if wrong is None else wrong

    counts = property(lambda self: self.answer(True))
    followers = property(lambda self: self.answer(bytes([1] * 256)))

    def row(self):
        return self.answer((bytes(256), [Misbehaving(self.answers)]))

    def __hash__(self):
        return self.answer(0)

    def __eq__(self, other):
        return self.answer(False)


@pytest.mark.parametrize(
    "wrong", [KeyboardInterrupt, MemoryError, True, b"short", (), (b"", []), (bytes(256), [])]
)
def test_a_state_that_fails_at_any_point_leaks_nothing(wrong):
    tree, failures = twin.build_tree(*twin.concatenate((b"a", b"abc", b"abcd", b"b"))), 0
    for calls in range(40):
        try:
            native.walk(*tree, Misbehaving(iter([None] * calls + [wrong])), True)
        except (KeyboardInterrupt, MemoryError, *REFUSALS):
            failures += 1
    gc.collect()
    assert failures and not any(type(kept) is Misbehaving for kept in gc.get_objects())


def test_running_out_of_memory_at_any_allocation_leaks_nothing():
    hooks = pytest.importorskip("_testcapi")
    calls, failures = good_calls(random.Random(3)), Counter()
    # What the engine keeps is no leak. And CPython 3.11 crashes if it can't allocate in `dict.items`' loop.
    for name, arguments in calls.items():
        getattr(native, name)(*arguments)

    def call(function, arguments, allocation):
        try:
            hooks.set_nomemory(allocation, allocation + 1)
            function(*arguments)
        finally:
            hooks.remove_mem_hooks()

    def fail_everywhere():
        for name, arguments in calls.items():
            for allocation in range(60):
                # NumPy reports its own failures in other ways.
                with suppress(SystemError, ValueError):
                    try:
                        call(getattr(native, name), arguments, allocation)
                    except MemoryError:
                        failures[name] += 1
        gc.collect()
        # The type cache keeps the names of attributes.
        (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        sizes = [fail_everywhere() for _ in range(4)]
    finally:
        tracemalloc.stop()
    assert {"concatenate", "build_tree", "descend", "walk", "pack"} <= set(failures)
    assert sizes[-1] - sizes[1] < 500
