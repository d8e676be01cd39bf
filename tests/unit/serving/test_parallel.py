"""When prediction forks workers, and what they hand back."""

import os
import sys
from pathlib import Path

import pytest
from support.every_kind import FIXTURES

import scenebench
from scenebench.base import devices, machine
from scenebench.serving import parallel
from scenebench.serving.diagnostics import PredictionWarning, emit_warning

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="workers are forked only on Linux")


@pytest.fixture
def paths(monkeypatch):
    """Files that make one batch each, on two cores."""
    monkeypatch.setattr(parallel, "BATCH_BYTES", 1)
    monkeypatch.setattr(machine, machine.count_cores.__name__, lambda: 2)
    for name in "abc":
        Path(name).write_text(name)
    return [Path(name) for name in "abc"]


def load_model(name):
    return scenebench.load(FIXTURES / "format2/models" / name)


@pytest.mark.parametrize(
    "name, device, expects_workers",
    [
        ("joined", "cuda", False),
        ("whisper", "cuda", False),
        ("cnn", "cuda", False),
        ("logistic", "cuda", True),
        ("joined", "cpu", True),
    ],
)
def test_models_that_run_on_a_gpu_stay_in_one_process(
    paths, monkeypatch, name, device, expects_workers
):
    model = load_model(name)
    monkeypatch.setattr(devices, devices.get_device.__name__, lambda: device)
    process_ids = set(parallel.map_files(lambda batch: [os.getpid()], paths, model))
    assert (os.getpid() not in process_ids) == expects_workers


def test_results_and_warnings_of_workers_arrive_in_order(paths):
    def read_batch(batch):
        for path in batch:
            emit_warning(f"about {path}")
            yield path.read_text()

    with pytest.warns(PredictionWarning) as caught:
        assert list(parallel.map_files(read_batch, paths, load_model("logistic"))) == list("abc")
    messages = [str(row.message) for row in caught if row.category is PredictionWarning]
    assert messages == ["about a", "about b", "about c"]


def test_the_parent_process_takes_over_from_a_killed_worker(paths):
    parent_id = os.getpid()

    def exit_worker(batch):
        if os.getpid() != parent_id:
            os._exit(1)
        return batch

    assert paths == list(parallel.map_files(exit_worker, paths, load_model("logistic")))
