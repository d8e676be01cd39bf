"""The host's cores, memory and library versions."""

import os
import platform
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

from scenebench.base.settings import Settings
from scenebench.base.version import __version__

# These make glibc reuse freed memory, which avoids page faults on every tensor allocation.
ALLOCATOR_ENVIRONMENT = {
    "MALLOC_MMAP_THRESHOLD_": str(1 << 30),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 31),
}
RECORDED_LIBRARIES = (
    *("numpy", "scipy", "soundfile", "av", "soxr", "librosa"),
    *("scikit-learn", "torch", "lightning", "transformers"),
)
CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")


def count_cores() -> int:
    """Return the number of usable cores, given the CPU affinity and any container quota."""
    import joblib

    return joblib.cpu_count()


def get_memory_mb() -> int:
    """Return the usable memory: the physical memory, or a lower cgroup limit."""
    return int(min([psutil.virtual_memory().total, *_read_cgroup_memory_limits()]) / 1e6)


def _read_cgroup_memory_limits() -> list[int]:
    """Return the limits in bytes of this process's cgroups and their ancestors, v2 and v1."""
    if not CGROUP_MEMBERSHIP.exists():
        return []
    cgroups = [Path(line.split(":", 2)[2]) for line in CGROUP_MEMBERSHIP.read_text().splitlines()]
    directories = {path.relative_to("/") for leaf in cgroups for path in (leaf, *leaf.parents)}
    paths = [CGROUP_ROOT / directory / "memory.max" for directory in directories]
    paths += [
        CGROUP_ROOT / "memory" / directory / "memory.limit_in_bytes" for directory in directories
    ]
    limits = [path.read_text().strip() for path in paths if path.exists()]
    return [int(limit) for limit in limits if limit.isdigit()]  # "max" means unlimited


def get_thread_environment(count: int) -> dict[str, str]:
    """Return the environment variables that limit numerical libraries to `count` threads."""
    return {f"{library}_NUM_THREADS": str(count) for library in ("OMP", "MKL", "OPENBLAS")}


def limit_threads(count: int) -> None:
    """Limit the numerical libraries of this process, loaded or not, to `count` threads."""
    if os.environ.get("OMP_NUM_THREADS") != str(count):
        from threadpoolctl import threadpool_limits

        os.environ.update(get_thread_environment(count))
        threadpool_limits(count)


def read_cpu_info() -> str:
    """Return the text of /proc/cpuinfo, or "" on a system without it."""
    path = Path("/proc/cpuinfo")
    return path.read_text() if path.exists() else ""


class Machine(Settings):
    """The hardware and library versions that are recorded with every result."""

    processor: str
    cores: int
    clock_ghz: float | None
    memory_mb: int
    versions: dict[str, str]

    @staticmethod
    @cache
    def detect() -> "Machine":
        """Describe the current host."""
        from importlib.metadata import PackageNotFoundError, version

        versions = {"scenebench": __version__, "python": platform.python_version()}
        for library in RECORDED_LIBRARIES:
            with suppress(PackageNotFoundError):
                versions[library] = version(library)
        info = read_cpu_info()
        name, clock = re.search(r"model name\s*: (.*)", info), re.search(r"MHz\s*: ([\d.]+)", info)
        return Machine(
            processor=name[1] if name else platform.machine(),
            cores=count_cores(),
            clock_ghz=round(float(clock[1]) / 1000, 1) if clock else None,
            memory_mb=get_memory_mb(),
            versions=versions,
        )
