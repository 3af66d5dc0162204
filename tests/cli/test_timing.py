import os
import time
from functools import partial

import pytest

from lmfe_heal.cli.timing.worker import JobError, Worker, in_new_process


def worker_for(function):
    return Worker(partial(partial, function))


def test_a_job_that_raises_leaves_the_worker_usable():
    with worker_for(int) as worker:
        with pytest.raises(JobError, match=r"ValueError at .*'seven'") as caught:
            worker.run("seven", timeout=60)
        assert not caught.value.timed_out
        assert worker.run("7", timeout=60) == 7


@pytest.mark.parametrize(
    ("function", "endless", "quick", "result"),
    [(time.sleep, 600, 0, None), (sum, range(10**18), [1, 2], 3)],
    ids=["interruptible", "stuck in C"],
)
def test_a_job_that_hangs_times_out(function, endless, quick, result):
    with worker_for(function) as worker:
        with pytest.raises(JobError) as caught:
            worker.run(endless, timeout=0.05)
        assert caught.value.timed_out
        assert worker.run(quick, timeout=60) == result


def test_a_process_that_dies_is_reported():
    with pytest.raises(JobError, match="exit code 3"):
        in_new_process(os._exit, 3, timeout=60)


def test_a_failed_set_up_is_reported():
    with Worker(partial(int, "seven")) as worker, pytest.raises(JobError, match="seven"):
        worker.start()
