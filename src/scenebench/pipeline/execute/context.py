"""What a stage's `run` uses to write its outputs and report progress."""

import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from scenebench.base import devices
from scenebench.base.errors import InputError
from scenebench.base.files import hash_file, hash_values, write_atomically
from scenebench.pipeline.cache import artifacts
from scenebench.pipeline.cache.paths import CACHE, CHECKPOINTS, RESULTS, TENSORBOARD
from scenebench.pipeline.cache.results_directory import OutputRecord, ResultsDirectory
from scenebench.pipeline.cache.source_hash import find_changed_file
from scenebench.pipeline.job import Job


def get_results_directory(job: Job) -> ResultsDirectory:
    return ResultsDirectory(RESULTS / job.wildcards["name"] / job.wildcards.get("study", ""))


def get_bundle_name(rule: str) -> str:
    """The hidden archive in which a job passes its deferred files to the rule `publish_*`."""
    return f".{rule}.zip"


def get_checkpoint_prefix(output: str) -> str:
    return hash_values(output)


class JobContext:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.progress = 0.0
        self.unavailable_reason: str | None = None

    def report_progress(self, fraction: float) -> None:
        self.progress = fraction

    def validate_code(self) -> None:
        if path := find_changed_file(self.job.source_files):
            raise InputError(
                f"The code changed after this run was planned ({path}). Start the run again."
            )

    def get_content_key(self, inputs_read: Any) -> str:
        # What `precision: auto` means is known only on the machine that runs the job.
        precisions = map(devices.resolve_precision, self.job.precisions)
        return hash_values(self.job.base_key, inputs_read, *precisions)

    def get_checkpoint_directory(self, content_key: str) -> Path:
        """It is no declared output, since Snakemake would delete or roll back one of those."""
        return CHECKPOINTS / f"{get_checkpoint_prefix(self.job.output)}-{content_key}"

    def get_tensorboard_directory(self, run_name: str) -> Path:
        return (
            TENSORBOARD / Path(self.job.output).parent.relative_to(CACHE / self.job.rule) / run_name
        )

    def find_equivalent_output(self, path: Path, content_key: str) -> Path | None:
        """Return `path`, or the same file under another key, if it has this content key.

        A key covers all that might change a result, such as the code that makes the folds. When
        the folds come out the same, the earlier training is still valid.
        """
        if self.job.is_forced:
            return None
        paths = [path, *path.parent.parent.glob(f"*/{path.name}")]
        return next((p for p in paths if artifacts.has_content_key(p, content_key)), None)

    def write_output(
        self, inputs_read: Any, write: Callable[[Path, Path], object], output_index: int = 0
    ) -> None:
        """Write a cached file with `write(temp_path, checkpoint_directory)`.

        `inputs_read` is JSON data that covers all that it reads besides its settings and code.
        """
        path, content_key = Path(self.job.outputs[output_index]), self.get_content_key(inputs_read)
        checkpoint_directory = self.get_checkpoint_directory(content_key)
        equivalent_path = self.find_equivalent_output(path, content_key)
        if equivalent_path == path:
            artifacts.write_metadata(path, self._create_metadata(path, content_key))
        else:
            with self._replace_output(path, content_key) as temp_path:
                if equivalent_path:
                    shutil.copyfile(equivalent_path, temp_path)
                else:
                    write(temp_path, checkpoint_directory)
        shutil.rmtree(checkpoint_directory, ignore_errors=True)

    def write_empty_output(self, output_index: int = 0) -> None:
        with self._replace_output(Path(self.job.outputs[output_index]), "") as temp_path:
            temp_path.touch()

    def _create_metadata(self, path: Path, content_key: str) -> artifacts.ArtifactMetadata:
        return artifacts.ArtifactMetadata(hash_file(path), content_key, self.unavailable_reason)

    @contextmanager
    def _replace_output(self, path: Path, content_key: str) -> Iterator[Path]:
        for orphan in path.parent.glob(f"{path.name}.*.part"):  # left by a killed attempt
            orphan.unlink(missing_ok=True)
        with write_atomically(path) as temp_path:
            yield temp_path
            self.validate_code()
            artifacts.write_metadata(path, self._create_metadata(temp_path, content_key))

    @contextmanager
    def stage_results(self) -> Iterator[Path]:
        """Yield an empty directory for the job's result files, and install them on success."""
        job, directory = self.job, get_results_directory(self.job)
        names = [str(Path(output).relative_to(directory.path)) for output in job.outputs]
        CHECKPOINTS.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="results-", dir=CHECKPOINTS) as temp_name:
            yield (staging := Path(temp_name))
            self.validate_code()
            self._bundle_deferred_files(staging)
            expected = {*names, *job.deferred_files}
            actual = {str(p.relative_to(staging)) for p in staging.rglob("*") if p.is_file()}
            if actual != expected:
                raise RuntimeError(
                    f"The rule {job.rule} did not write {sorted(expected - actual)}, and does not"
                    f" declare {sorted(actual - expected)}."
                )
            previous = directory.read_record(job.record_name)
            checksums = previous.checksums if previous else {}
            if job.rule != "publish":  # whose files pass to other rules if it is the only study
                directory.remove(checksums.keys() - expected)
            checksums = {name: checksums[name] for name in checksums.keys() & expected}
            checksums |= directory.install(staging, names)
        record = OutputRecord(job.key, checksums, bool(self.unavailable_reason))
        directory.write_record(job.record_name, record)

    def _bundle_deferred_files(self, staging: Path) -> None:
        bundle_name = get_bundle_name(self.job.rule)
        if any(Path(output).name == bundle_name for output in self.job.outputs):
            with zipfile.ZipFile(staging / bundle_name, "w") as bundle:
                for name in self.job.deferred_files:
                    bundle.write(staging / name, name)
