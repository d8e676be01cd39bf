import gc
import os
import shutil
import sys

# Before NumPy loads: one thread, as in a job.
os.environ["OMP_NUM_THREADS"] = "1"

import pytest
from hypothesis import settings
from support.helpers import write_clips
from support.projects import create_finished_project

from scenebench.base import imports

gc.set_threshold(50_000)  # as in a job: imports create many objects and little garbage
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # so that full collections do not traverse the imported libraries


@pytest.fixture(autouse=True)
def use_temp_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SCENEBENCH_DATA", str(tmp_path / "downloads"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    # Another test's directory may hold other code under the same name.
    imports.import_callable.cache_clear()
    for file in tmp_path.glob("*.py"):
        sys.modules.pop(file.stem, None)


@pytest.fixture
def clips():
    """A small data set in data/, and its table."""
    return write_clips()


@pytest.fixture
def skip_figure_rendering(monkeypatch):
    """In-process reports build their figures but write empty files: rendering is most of the time.

    Only for a test that reads no figure, and whose kind of report another test renders.
    """

    def write_empty_files(plot, directory, data_caption):
        directory.mkdir(parents=True, exist_ok=True)
        for suffix in ("png", "pdf"):
            (directory / f"{plot.name}.{suffix}").touch()

    monkeypatch.setattr("scenebench.report.figures.figure.Plot.save", write_empty_files)


@pytest.fixture(scope="session")
def finished_project_template(tmp_path_factory):
    return create_finished_project(tmp_path_factory.mktemp("finished"))


@pytest.fixture
def finished_project(finished_project_template, use_temp_directory):
    """A copy of a project whose run has finished, in the working directory."""
    shutil.copytree(finished_project_template, ".", dirs_exist_ok=True)
