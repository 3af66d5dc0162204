"""Threads that share parsers and a vocabulary get the masks that one thread gets."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from lmfe_heal import Vocabulary, caching, heal
from tests.faults import workload
from tests.faults.workload import PARSERS, WAYS


@pytest.fixture(autouse=True)
def _frequent_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)


def together(action, tasks):
    barrier = threading.Barrier(len(tasks))

    def run(task):
        barrier.wait()
        return action(*task)

    with ThreadPoolExecutor(len(tasks)) as pool:
        return list(pool.map(run, tasks))


@pytest.mark.parametrize("capacity", [caching.CAPACITY, 400_000], ids=["ample", "evicting"])
@pytest.mark.parametrize("kind", PARSERS)
def test_from_the_first_use_on(kind, capacity, monkeypatch):
    tasks = [(way, seed) for way in WAYS for seed in (0, 0, 1)]
    expected = [workload.expected(kind, *task) for task in tasks]
    workload.forget_everything()
    monkeypatch.setattr(caching, "CAPACITY", capacity)
    parser, tokenizer = PARSERS[kind](), workload.new_tokenizer()

    def masks(way, seed):
        return workload.masks(kind, way, parser, Vocabulary.from_tokenizer(tokenizer), seed)

    assert together(masks, tasks) == expected


def test_parsers_are_built_at_once():
    kinds = [*PARSERS] * 2
    expected = [workload.expected(kind, "plain") for kind in kinds]
    workload.forget_everything()
    vocabulary = workload.new_vocabulary()

    def masks(kind):
        return workload.masks(kind, "plain", PARSERS[kind](), vocabulary)

    assert together(masks, [(kind,) for kind in kinds]) == expected


def test_one_healed_prompt_on_a_mapped_tree(tmp_path):
    (tmp_path / "tokenizer.json").write_text(workload.tokenizer_json(), encoding="utf-8")
    _, vocabulary = Vocabulary.load(tmp_path), Vocabulary.load(tmp_path)
    healed = heal(workload.PROMPTS["logic"], vocabulary, PARSERS["logic"]())
    found = together(lambda seed: workload.follow(healed.matcher(), vocabulary, seed), [(0,), (1,)] * 3)
    assert found == [workload.expected("logic", "healed", seed) for seed in (0, 1)] * 3
