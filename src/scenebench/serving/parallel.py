"""Prediction over many files with one forked worker per core."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from scenebench.base import devices, machine
from scenebench.base.parallel import CAN_FORK, map_in_processes

if TYPE_CHECKING:
    from scenebench.serving.classifier import Classifier

Result = TypeVar("Result")
BatchFunction = Callable[[Sequence[Path]], Iterable[Result]]

BATCH_BYTES = 8_000_000  # of audio files: enough to outweigh the cost of dispatching a task


def map_files(
    function: BatchFunction[Result], paths: Sequence[Path], classifier: "Classifier"
) -> Iterator[Result]:
    """Yield the results of `function` on batches of `paths`, in order.

    Workers inherit the loaded model by forking. Their warnings are emitted again in this process.
    """
    batches = list(_batch_paths(paths))
    # Counting the cores imports joblib, which would delay the prediction of a single clip.
    worker_count = min(machine.count_cores(), len(batches)) if len(batches) > 1 else 1
    if worker_count < 2 or not CAN_FORK or uses_gpu(classifier):
        yield from function(paths)
        return

    def process_batch(batch: list[Path]) -> tuple[list[Result], list[tuple[str, type[Warning]]]]:
        with warnings.catch_warnings(record=True) as caught:
            results = list(function(batch))
        return results, [(str(warning.message), warning.category) for warning in caught]

    for results, caught_warnings in map_in_processes(process_batch, batches, worker_count):
        for message, category in caught_warnings:
            warnings.warn(message, category, stacklevel=2)
        yield from results


def uses_gpu(classifier: "Classifier") -> bool:
    """CUDA does not survive a fork, and each worker would need its own copy of the weights."""
    components = [
        component
        for member in classifier.members
        for component in (*member.front_end.feature.parts, member.model.settings)
    ]
    uses_torch = any("torch" in component.libraries for component in components)
    return uses_torch and devices.get_device() == "cuda"


def _batch_paths(paths: Sequence[Path]) -> Iterator[list[Path]]:
    batch, byte_count = [], 0
    for path in paths:
        batch.append(path)
        with suppress(OSError):
            byte_count += path.stat().st_size
        if byte_count >= BATCH_BYTES:
            yield batch
            batch, byte_count = [], 0
    if batch:
        yield batch
