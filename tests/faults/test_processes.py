"""Copies, spawned workers and forked workers get the masks that the parent gets."""

import copy
import multiprocessing
import os
import pickle
import signal
import sys
import threading
from concurrent.futures import ProcessPoolExecutor

import pytest

import lmfe_heal
from lmfe_heal import Vocabulary, heal
from tests.faults import workload
from tests.faults.workload import PARSERS, PROMPTS, WAYS


@pytest.fixture(scope="module")
def mapped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    (folder / "tokenizer.json").write_text(workload.tokenizer_json(), encoding="utf-8")
    Vocabulary.load(folder)
    return Vocabulary.load(folder)


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
@pytest.mark.parametrize("kind", PARSERS)
def test_used_objects_are_copied(kind, clone, mapped):
    parser = PARSERS[kind]()
    healed = heal(PROMPTS.get(kind, "Say "), mapped, parser)
    expected = workload.follow(healed.matcher(), mapped)
    assert workload.follow(clone(healed).matcher(), mapped) == expected == workload.expected(kind, "healed")
    assert workload.masks(kind, "budget", clone(parser), clone(mapped)) == workload.expected(kind, "budget")


def test_a_spawned_worker(mapped):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for kind, make in PARSERS.items():
            found = pool.submit(workload.masks, kind, "healed", make(), mapped)
            assert found.result() == workload.expected(kind, "healed")
        with pytest.raises(lmfe_heal.PrefillError) as caught:
            pool.submit(heal, '{"name": 1', mapped, PARSERS["model"]()).result()
        assert caught.value.offset == 9


def in_fork(check):
    """The exit status of a child that runs `check`. One that hangs is killed."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(60)
        os._exit(0 if check() else 1)
    finally:
        os._exit(2)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_while_another_thread_is_in_mid_step(mapped):
    """The thread stops at many places. If it held a lock there, nobody in the child would free it."""
    kind = "thinking"
    expected = [workload.expected(kind, way) for way in WAYS[1:]]
    workload.forget_everything()
    parser, vocabulary = PARSERS[kind](), copy.deepcopy(mapped)
    places, statuses = set(), {}

    def check():
        return [workload.masks(kind, way, parser, vocabulary) for way in WAYS[1:]] == expected

    def stop(frame, event, argument):
        caller = frame.f_back.f_code
        module = frame.f_globals.get("__name__", "")
        # A lazy property is where a lock would be. Otherwise, once in each package will do.
        place = module if caller.co_name == "__get__" else module.rpartition(".")[0]
        if module.startswith("lmfe_heal.") and place not in places and not any(statuses.values()):
            places.add(place)
            forker = threading.Thread(target=lambda: statuses.update({place: in_fork(check)}))
            forker.start()
            forker.join()

    tracer = sys.gettrace()
    sys.settrace(stop)
    try:
        assert check()
    finally:
        sys.settrace(tracer)
    assert len(statuses) > 5 and not any(statuses.values()), statuses
