"""`scenebench clean`: the only command that deletes finished work."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from scenebench.base.errors import InputError
from scenebench.commands.configured import load_config_values
from scenebench.config.file import DEFAULT_CONFIG_PATH
from scenebench.pipeline.cache.artifacts import get_metadata_path
from scenebench.pipeline.cache.paths import BOOKKEEPING, CACHE, CHECKPOINTS
from scenebench.pipeline.execute.context import get_checkpoint_prefix
from scenebench.pipeline.execute.session import is_locked
from scenebench.pipeline.plan.workflow_plan import WorkflowPlan


def find_unused_paths(plan: WorkflowPlan) -> list[Path]:
    """Return the largest subtrees of the cache that the config does not use."""
    used = set(BOOKKEEPING)
    for dataset in plan.datasets:
        used.update(map(Path, filter(None, [dataset.audio.manifest, dataset.events_path])))
        if dataset.fetch_job:
            used.add(Path(dataset.fetch_job.params.directory))
    used.update(map(Path, plan.arrays.digest_files))
    checkpoints = {path.name.partition("-")[0]: path for path in CHECKPOINTS.glob("*")}
    for job in plan.jobs.values():
        used.update(map(Path, job.outputs), map(get_metadata_path, job.outputs))
        if job.is_cached and not plan.is_complete(job):
            # The same file under another key may turn out to be equivalent.
            output = Path(job.output)
            if "key" in job.wildcards and job.rule in ("extract", "train", "replay", "final"):
                for path in output.parent.parent.glob(f"*/{output.name}"):
                    used.update([path, get_metadata_path(path)])
            used.update(filter(None, [checkpoints.get(get_checkpoint_prefix(job.output))]))
    ancestors = {CHECKPOINTS, *(parent for path in used for parent in path.parents)}

    def walk(directory: Path) -> Iterator[Path]:
        for path in sorted(directory.glob("*")):
            if path not in used:
                yield from walk(path) if path in ancestors else [path]

    return list(walk(CACHE))


def measure_megabytes(path: Path) -> float:
    files = path.rglob("*") if path.is_dir() and not path.is_symlink() else [path]
    return sum(os.lstat(file).st_size for file in files) / 1e6


def print_sizes(paths: list[Path]) -> str:
    """Print a line for each path that is not hidden, and return the total."""
    sizes = {path: measure_megabytes(path) for path in paths if not path.name.startswith(".")}
    for path, megabytes in sizes.items():
        print(f"{megabytes:10.1f} MB  {path}")
    return f"{len(sizes)} files and directories, {sum(sizes.values()):,.1f} MB"


def main(delete: bool, delete_earlier: bool = False, **options: Any) -> None:
    values = load_config_values(**options)
    if "dataset" not in values and not (options["configfile"] or DEFAULT_CONFIG_PATH.exists()):
        raise InputError(
            "There is no config.yaml here, so nothing says which work to keep. Give the same"
            " --config or --configfile as for the run."
        )
    if (delete or delete_earlier) and is_locked():
        raise InputError(
            "A run is in progress here. If it was killed, first: scenebench run --unlock"
        )
    plan = WorkflowPlan(values)
    _clean_cache(plan, delete)
    _clean_archives(plan, delete_earlier)


def _clean_cache(plan: WorkflowPlan, delete: bool) -> None:
    if not (paths := find_unused_paths(plan)):
        print("This config uses all of the cache.")
        return
    total = print_sizes(paths)
    if not delete:
        print(f"Not used by this config: {total}. Other configs run here may need them.")
        print("Add --delete to remove them.")
        return
    for path in paths:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()
    print(f"Removed {total}.")


def _clean_archives(plan: WorkflowPlan, delete: bool) -> None:
    directories = {
        archive: study.directory
        for study in plan.studies
        for archive in study.directory.list_archives()
    }
    if not directories:
        return
    total = print_sizes(list(directories))
    if not delete:
        print(f"Earlier results, with their saved models and your edits: {total}.")
        print("Add --delete-earlier to remove them.")
        return
    for archive, directory in directories.items():
        directory.delete_archive(archive)
    print(f"Removed earlier results: {total}.")
