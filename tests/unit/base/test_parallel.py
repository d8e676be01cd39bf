"""Dividing a job among forked workers."""

import os
import sys
import threading
import time
from functools import partial
from pathlib import Path

import pytest

from scenebench.base.parallel import CAN_FORK, map_in_processes

pytestmark = pytest.mark.skipif(not CAN_FORK, reason="workers need fork")


def test_workers_return_results_in_order_and_consume_iterators():
    results = list(map_in_processes(lambda n: iter([n * n, os.getpid()]), range(7), 3))
    assert [square for square, _ in results] == [0, 1, 4, 9, 16, 25, 36]
    assert os.getpid() not in {process_id for _, process_id in results}


def test_an_error_is_raised_with_its_traceback_after_the_earlier_results():
    def compute_reciprocal(number):
        return 1 / number

    results = map_in_processes(compute_reciprocal, [1, 2, 0, 4], 2)
    assert [next(results), next(results)] == [1, 0.5]
    with pytest.raises(ZeroDivisionError) as caught:
        next(results)
    assert caught.traceback[-1].name == "compute_reciprocal"


def test_a_killed_worker_loses_no_result_and_raises_in_no_thread(monkeypatch, request):
    thread_errors, other_threads = [], set(threading.enumerate())
    monkeypatch.setattr(threading, "excepthook", thread_errors.append)
    request.addfinalizer(partial(sys.setswitchinterval, sys.getswitchinterval()))
    sys.setswitchinterval(1e-5)  # makes a race between the threads likely

    def exit_when_triggered(number):
        while number and os.getpid() != parent_id:
            if trigger.exists():
                os._exit(1)
            time.sleep(0.01)
        return number

    parent_id, trigger = os.getpid(), Path("trigger")
    for _ in range(3):
        results = map_in_processes(exit_when_triggered, range(2000), 2)
        assert next(results) == 0
        trigger.touch()
        assert list(results) == list(range(1, 2000))
        trigger.unlink()
    for thread in set(threading.enumerate()) - other_threads:
        thread.join(1)
    assert not thread_errors
