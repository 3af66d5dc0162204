"""An interrupt or a failed allocation at any line leaves all that is shared as good as new."""

import os
import random
import sys

import pytest

import lmfe_heal
from lmfe_heal import Vocabulary
from tests.faults import workload
from tests.faults.workload import PARSERS, WAYS

PACKAGE = os.path.dirname(lmfe_heal.__file__)
FAULTS = (KeyboardInterrupt, MemoryError)
SHARE = float(os.environ.get("LMFE_HEAL_TEST_FAULT_SHARE", "0.04"))
"""Of the lines that run, the share that fail once. 1 tries them all, which takes minutes."""


class Saboteur:
    """Makes a call fail at one of our lines after another, and repeats it until it gets through."""

    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.visits_left = {}
        self.faults = []

    def attempt(self, action, *arguments):
        while True:
            before, tracer = len(self.faults), sys.gettrace()
            sys.settrace(self._enter)
            try:
                return action(*arguments)
            except (KeyboardInterrupt, Exception):  # A MemoryError may come out as one of our errors.
                if len(self.faults) == before:
                    raise
            finally:
                sys.settrace(tracer)

    def _enter(self, frame, event, argument):
        code = frame.f_code
        return self._visit if code.co_filename.startswith(PACKAGE) and code.co_name != "<module>" else None

    def _visit(self, frame, event, argument):
        # One fault at a time: the clean-up after one is left in peace.
        if event == "line" and sys.exc_info()[0] not in FAULTS:
            line = frame.f_code.co_filename, frame.f_lineno
            if line not in self.visits_left:
                self.visits_left[line] = self.chance.choice((1, 1, 2, 5)) * (self.chance.random() < SHARE)
            self.visits_left[line] -= 1
            if self.visits_left[line] == 0:
                self.faults.append(line)
                raise self.chance.choice(FAULTS)
        return self._visit


# A fault that lands in a generator's clean-up is only printed.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("kind", PARSERS)
def test_the_masks_are_those_of_a_clean_run(kind, way):
    expected = [workload.expected(kind, way, seed) for seed in (0, 1)]
    saboteur = Saboteur(kind + way)
    workload.forget_everything()
    vocabulary = saboteur.attempt(Vocabulary.from_tokenizer, workload.new_tokenizer())
    parser = saboteur.attempt(PARSERS[kind])
    assert workload.masks(kind, way, parser, vocabulary, 0, saboteur.attempt) == expected[0]
    assert [workload.masks(kind, way, parser, vocabulary, seed) for seed in (0, 1)] == expected
    assert len(saboteur.faults) > 5


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_load_through_the_disk_cache(tmp_path, monkeypatch):
    monkeypatch.setitem(globals(), "SHARE", 1)
    monkeypatch.setenv("LMFE_HEAL_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "tokenizer.json").write_text(workload.tokenizer_json(), encoding="utf-8")
    for seed in ("cold", "warm"):
        vocabulary = Saboteur(seed).attempt(Vocabulary.load, tmp_path)
        assert workload.masks("model", "healed", PARSERS["model"](), vocabulary) == workload.expected(
            "model", "healed"
        )
    assert len(list((tmp_path / "cache").glob("*.vocabulary"))) == 1
