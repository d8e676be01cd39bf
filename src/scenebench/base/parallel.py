"""Dividing one job's work among forked processes, which inherit its data and its imports."""

import logging
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from scenebench.base import machine

Task = TypeVar("Task")
Result = TypeVar("Result")

CAN_FORK = sys.platform == "linux"  # elsewhere, system libraries are not safe to use after a fork
log = logging.getLogger(__name__)
_default_worker_count = 1
_run_task: Callable[[int], Any]  # set in each worker


def get_worker_count() -> int:
    """Return the number of processes that the current job may use."""
    return _default_worker_count if CAN_FORK else 1


def set_worker_count(count: int) -> None:
    global _default_worker_count
    _default_worker_count = count


def map_in_processes(
    function: Callable[[Task], Result], tasks: Sequence[Task], worker_count: int | None = None
) -> Iterator[Result]:
    """Yield `function(task)` for each task, in order.

    Only the results need to be picklable. A worker converts a result that is an iterator to a list.
    If a task raises or a worker is killed, this process runs the remaining tasks itself. An error
    then has its original traceback, and a lack of memory only costs time.
    """
    worker_count = min(worker_count or get_worker_count(), len(tasks))
    finished_count = 0
    if worker_count > 1 and CAN_FORK:
        for result in _map_in_workers(function, tasks, worker_count):
            finished_count += 1
            yield result
    yield from _map_in_this_process(function, tasks[finished_count:])


def _map_in_this_process(
    function: Callable[[Task], Result], tasks: Sequence[Task]
) -> Iterator[Result]:
    """Log the tasks' CPU time, from which benchmarks/scaling.py predicts runs on more cores."""
    seconds = []
    for task in tasks:
        start_time = time.process_time()
        yield function(task)
        seconds.append(time.process_time() - start_time)  # includes consuming a lazy result
    if seconds:
        log.info("%d tasks in %.3f CPU s, at most %.3f", len(seconds), sum(seconds), max(seconds))


def _map_in_workers(
    function: Callable[[Task], Result], tasks: Sequence[Task], worker_count: int
) -> Iterator[Result]:
    """Yield the results up to the first failure."""
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    def run_task(index: int) -> Result:
        return function(tasks[index])

    pool = ProcessPoolExecutor(worker_count, get_context("fork"), _initialize_worker, (run_task,))
    try:
        # `pool.map` cancels futures from this thread. In Python 3.11 that races with the pool's
        # handling of a dead worker, which then prints a traceback and leaves the others running.
        futures = deque(pool.submit(_call_run_task, index) for index in range(len(tasks)))
        while futures:
            yield futures.popleft().result()
    except Exception as error:
        log.info("continuing in one process, since a worker failed: %r", error)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _initialize_worker(run_task: Callable[[int], Any]) -> None:
    global _run_task
    _run_task = run_task
    set_worker_count(1)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # exit on Ctrl-C without a traceback
    machine.limit_threads(1)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    from multiprocessing import parent_process

    if parent := parent_process():
        parent.join()
        os._exit(1)


def _call_run_task(index: int) -> Any:
    result = _run_task(index)
    return list(result) if isinstance(result, Iterator) else result
