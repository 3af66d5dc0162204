"""The disk cache under forged files, other writers, kills and a full disk."""

import json
import os
import random
import signal
import subprocess
import sys
from array import array
from collections import Counter
from pathlib import Path

import pytest

from lmfe_heal import Error, JsonSchemaParser, Matcher, Vocabulary, heal, kernel
from lmfe_heal.vocabulary import cache_entry
from lmfe_heal.vocabulary.cache_folder import ABANDONED_SECONDS
from lmfe_heal.vocabulary.mapped_tree import MappedTree
from lmfe_heal.vocabulary.tree import PrefixTree
from tests.vocabulary import samples

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")


@pytest.fixture
def small(tmp_path):
    return samples.model_folder(tmp_path, samples.byte_level(["</s>", "<b>"]))


@pytest.fixture
def entry(small, cache_folder):
    Vocabulary.load(small)
    [path] = cache_folder.iterdir()
    return path


def run(script, *arguments):
    """In a process of its own, which a failure would kill."""
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=60)


def forge(entry, summary, text, offsets, nodes, tokens):
    parts = cache_entry.serialise(entry, summary, PrefixTree(text, offsets, nodes, tokens))
    entry.unlink()
    entry.write_bytes(b"".join(parts))


def test_no_index_is_trusted_for_its_checksum(small, entry):
    summary, table = cache_entry.read(entry)
    whole = [table.offsets, *table.tree.arrays()]
    chance, parser, outcomes = random.Random(0), JsonSchemaParser({"type": "string"}), Counter()
    for _ in range(150):
        parts = [array("i", part) for part in whole]
        fields = chance.choice([*parts, parts[1]])
        for _ in range(chance.choice((1, 30))):
            fields[chance.randrange(len(fields))] = chance.choice((-(2**31), -1, 0, 260, 999, 2**31 - 1))
        forge(entry, summary, table.text, *(part.tobytes() for part in parts))
        vocabulary = Vocabulary.load(small)
        tree = vocabulary._tree
        try:
            for matcher in Matcher(parser, vocabulary), heal([1, 64], vocabulary, mode="r1").matcher():
                assert all(0 <= token < 260 for token in matcher.allowed_tokens())
        except Error:  # With every index in range, it is simply the tree of another vocabulary.
            continue
        outcomes["refused" if type(tree) is PrefixTree else "rebuilt" if tree._rebuilt else "read"] += 1
    assert outcomes["refused"] and outcomes["rebuilt"]


@pytest.mark.parametrize(
    "change",
    [
        {"eos_token_ids": [2**40]},
        {"eos_token_ids": [-1]},
        {"eos_token_ids": None},
        {"special_tokens": {"<b>": "1"}},
        {"special_tokens": []},
        {"head": [2**62, ""]},
        {"head": []},
        {"source": 1},
    ],
)
def test_a_forged_summary_is_refused(small, entry, change):
    summary, table = cache_entry.read(entry)
    forge(entry, summary._replace(**change), table.text, table.offsets, *table.tree.arrays())
    assert cache_entry.read(entry) is None
    assert Vocabulary.load(small).eos_token_ids == (258,)


DAMAGE_IN_MID_WALK = """
import faulthandler, os, pathlib, random, sys
from lmfe_heal import Vocabulary, kernel
from tests.kernel.samples import State

def overwrite():
    before = entry.stat()
    with entry.open("r+b") as file:
        file.write(whole[:1000] + bytes(len(whole) - 1000))
    os.utime(entry, ns=(before.st_atime_ns, before.st_mtime_ns))

def swap_tokens():
    entry.write_bytes(whole.replace(tokens, tokens[4:] + tokens[:4]))

def row():
    if damages:
        damages.pop()()
    return state.classes, [state, state, state, None]

faulthandler.enable()
entry, state, damages = pathlib.Path(sys.argv[2]), State(random.Random(1)), []
whole, state.row = entry.read_bytes(), row
nodes, tokens = Vocabulary.load(sys.argv[1], cache=False)._tree.arrays()
expected = kernel.walk(nodes, tokens, state, True)
for damage in lambda: os.truncate(entry, 0), lambda: os.truncate(entry, 2000), overwrite, swap_tokens:
    entry.write_bytes(whole)
    tree = Vocabulary.load(sys.argv[1])._tree
    damages.append(damage)
    print(tree.read(kernel.walk, state, True) == expected, tree._rebuilt is not None)
"""


def test_a_file_damaged_in_the_middle_of_a_walk_changes_nothing(small, entry):
    result = run(DAMAGE_IN_MID_WALK, small, entry)
    assert (result.returncode, result.stdout.split(), result.stderr) == (0, ["True"] * 8, "")


REWRITTEN_UNDER_THREADS = """
import os, pathlib, sys, threading
from lmfe_heal import Vocabulary

def read():
    while not done:
        answers.add((*tree.prefixes_of(b"ab"), *tree.starting_with(b" a")))

sys.setswitchinterval(1e-5)
entry, answers = pathlib.Path(sys.argv[2]), set()
whole = entry.read_bytes()
for _ in range(30):
    tree, done = Vocabulary.load(sys.argv[1])._tree, False
    threads = [threading.Thread(target=read) for _ in range(3)]
    for thread in threads:
        thread.start()
    entry.write_bytes(whole)
    done = True
    for thread in threads:
        thread.join()
print(answers)
"""


def test_a_file_may_be_rewritten_while_threads_read(small, entry):
    result = run(REWRITTEN_UNDER_THREADS, small, entry)
    assert (result.returncode, result.stdout, result.stderr) == (0, "{(64, 256, 257)}\n", "")


@pytest.mark.skipif(not kernel.IS_NATIVE, reason="only the C kernel handles a signal")
def test_the_hosts_own_bus_errors_still_reach_it(small, entry):
    script = """
import os, signal, sys
from lmfe_heal import Vocabulary
signal.signal(signal.SIGBUS, lambda *_: print("host"))
tree = Vocabulary.load(sys.argv[1])._tree
tree.read(lambda *_: signal.raise_signal(signal.SIGBUS))
tree.prefixes_of(b"a")
signal.raise_signal(signal.SIGBUS)
"""
    assert run(script, small).stdout.split() == ["host", "host"]


def test_an_error_in_a_loop_does_not_give_up_the_mapping(small, entry):
    tree = Vocabulary.load(small)._tree
    with pytest.raises(ZeroDivisionError):
        tree.read(lambda *_: 1 / 0)
    assert tree._rebuilt is None


KILLED_IN_MID_WRITE = """
import os, signal, sys
from lmfe_heal import Vocabulary
from lmfe_heal.vocabulary import cache_entry

def serialise(*arguments, original=cache_entry.serialise):
    yield from original(*arguments)[:3]
    os.kill(os.getpid(), signal.SIGKILL)

cache_entry.serialise = serialise
Vocabulary.load(sys.argv[1])
"""


def test_a_killed_writer_harms_no_entry_and_its_file_is_removed(small, entry, cache_folder):
    def choose(end):
        (small / "generation_config.json").write_text(json.dumps({"eos_token_id": end}))

    before = entry.read_bytes()
    for end in (258, 259):
        choose(end)
        assert run(KILLED_IN_MID_WRITE, small).returncode == -signal.SIGKILL
    assert len(list(cache_folder.glob("*.partial"))) == 2
    assert Vocabulary.load(small).eos_token_ids == (259,)
    [other] = cache_folder.glob("*.partial")  # For all we know, its writer is still at work.
    os.utime(other, (0, other.stat().st_mtime - ABANDONED_SECONDS - 1))
    choose(1)
    Vocabulary.load(small)
    assert (list(cache_folder.glob("*.partial")), entry.read_bytes()) == ([], before)


def test_a_full_disk_harms_no_entry_and_leaves_no_file(small, entry, cache_folder):
    script = """
import resource, sys
from lmfe_heal import Vocabulary
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
print(len(Vocabulary.load(sys.argv[1])))
"""
    (small / "config.json").write_text("{}")
    assert (run(script, small).stdout, list(cache_folder.iterdir())) == ("260\n", [entry])
    (small / "config.json").unlink()
    assert isinstance(Vocabulary.load(small)._tree, MappedTree)
