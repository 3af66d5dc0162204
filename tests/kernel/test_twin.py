"""The C kernel gives what its Python twin gives, and refuses damaged buffers."""

import os
import random
import subprocess
import sys
from array import array
from pathlib import Path

import numpy as np
import pytest

from lmfe_heal.kernel import Bitmask, twin
from tests.kernel.samples import ints, random_automaton, random_pieces, random_word

native = pytest.importorskip("lmfe_heal.kernel._native")


def both(name, *arguments):
    result = getattr(native, name)(*arguments)
    assert result == getattr(twin, name)(*arguments), name
    return result


@pytest.mark.parametrize("seed", range(20))
def test_trees(seed):
    chance = random.Random(seed)
    text, offsets, suffixes = both("concatenate", random_pieces(chance))
    nodes, tokens = both("build_tree", text, offsets, suffixes)
    words = tuple(sorted(random_word(chance) for _ in range(20)))
    for word in words:
        both("tokens_below", nodes, tokens, word)
        for _, node in both("descend", nodes, tokens, (word,), 0)[1]:
            both("build_tree", text, offsets, both("suffixes_below", nodes, tokens, node))
    both("descend", nodes, tokens, words, 0)
    both("descend", nodes, tokens, tuple(b"xy" + word for word in words), 2)
    for counted in (False, True):
        both("walk", nodes, tokens, random_automaton(chance), counted)


def test_a_real_tree(mistral):
    nodes, tokens = both("build_tree", *both("concatenate", tuple(mistral.pieces)))
    both("walk", nodes, tokens, random_automaton(random.Random(0)), True)


@pytest.mark.parametrize("seed", range(10))
def test_bitmasks(seed):
    chance = random.Random(seed)
    words = chance.randint(1, 40)
    sets = [ints(*chance.choices(range(32 * words), k=chance.randint(0, 50))) for _ in range(seed % 5)]
    parts = tuple(chance.choice((ids, Bitmask(both("pack", ids, words)))) for ids in sets)
    rows = np.full((2, words + seed % 3), -1, np.int32)
    native.fill(rows[0], words, parts)
    twin.fill(rows[1], words, parts)
    assert rows[0].tobytes() == rows[1].tobytes() == twin.pack(b"".join(sets), rows.shape[1])


def test_a_files_stamp():
    with open(__file__, "rb") as file:
        assert both("stamp", file.fileno())[0] == len(file.read())


TEXT, OFFSETS, SUFFIXES = twin.concatenate((b"a", b"ab", b"b"))
NODES, TOKENS = twin.build_tree(TEXT, OFFSETS, SUFFIXES)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("concatenate", (("text",),)),
        ("build_tree", (TEXT[:1], OFFSETS, SUFFIXES)),
        ("build_tree", (TEXT, OFFSETS, ints(3, 1))),
        ("build_tree", (TEXT, OFFSETS, ints(0, 2))),
        ("build_tree", (TEXT, OFFSETS, ints(0, 1, 0))),
        ("build_tree", (TEXT, bytearray(OFFSETS), SUFFIXES)),
        ("tokens_below", (b"", TOKENS, b"a")),
        ("tokens_below", (NODES[:-1], TOKENS, b"a")),
        ("tokens_below", (NODES + ints(0), TOKENS, b"a")),
        ("tokens_below", (NODES[:-12], TOKENS, b"a")),
        ("tokens_below", (NODES, TOKENS[:4], b"a")),
        ("descend", (NODES, b"", (b"a",), 0)),
        ("descend", (NODES, TOKENS, (b"a",), -1)),
        ("suffixes_below", (NODES, TOKENS, 99)),
        ("walk", (NODES, TOKENS, None, False)),
        ("pack", (ints(32), 1)),
        ("pack", (ints(-1), 1)),
        ("pack", (np.zeros(2, np.float32), 1)),
        ("pack", (np.zeros(2, np.int64), 1)),
        ("pack", (np.zeros(2, np.dtype(np.int32).newbyteorder()), 1)),
        ("pack", (np.zeros(4, np.int32)[::2], 1)),
        ("pack", (memoryview(bytes(5))[1:], 1)),
        ("fill", (np.zeros(1, np.int32), 1, (bytes(3),))),
        ("fill", (np.zeros(1, np.int32), 1, (Bitmask(bytes(8)),))),
        ("fill", (np.zeros(1, np.int32), 1, (ints(32),))),
    ],
)
def test_a_damaged_buffer_is_refused(name, arguments):
    with pytest.raises((TypeError, ValueError, IndexError)):
        getattr(native, name)(*arguments)


def test_a_tree_with_any_field_overwritten_is_refused_or_yields_only_its_own_tokens():
    refused, start = 0, random_automaton(random.Random(1))
    for index in range(len(NODES) // 4):
        for value in (-(2**31), -1, 0, 1, 4, 300, 2**31 - 1):
            nodes = array("i", NODES)
            nodes[index] = value
            for read in (
                lambda nodes: native.walk(nodes, TOKENS, start, True)[0],
                lambda nodes: native.descend(nodes, TOKENS, (b"ab", b"b"), 0)[0],
                lambda nodes: array("i", native.suffixes_below(nodes, TOKENS, 1))[::2],
            ):
                try:
                    assert set(array("i", read(nodes))) <= {0, 1, 2}
                except IndexError:
                    refused += 1
    assert refused


WALKS = """
import random
from lmfe_heal import JsonSchemaParser, RegexParser, kernel
from tests.support.walking import tangled_vocabulary, walk

print(kernel.IS_NATIVE)
chance = random.Random(0)
vocabulary = tangled_vocabulary(chance)
schema = {"type": "array", "minItems": 3, "items": {"maxLength": 4, "properties": {"a": {"minimum": 1}}}}
for parser in [JsonSchemaParser(schema), RegexParser("[a-cé]{3,9}:[0-2]+")] * 4:
    print(walk(parser, vocabulary, chance, check_masks=True, steps=40))
"""


def test_whole_walks_are_the_same_with_either_kernel():
    def run(kernel):
        environment = {**os.environ, "LMFE_HEAL_KERNEL": kernel}
        command, root = [sys.executable, "-c", WALKS], Path(__file__).parents[2]
        return subprocess.check_output(command, env=environment, cwd=root, text=True).splitlines()

    (is_native, *in_c), (twin_is_native, *in_python) = run(""), run("python")
    assert (is_native, twin_is_native) == ("True", "False")
    assert in_c == in_python and set(in_c) != {"None"}
