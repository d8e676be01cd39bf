"""The layout of `results/`, relative to the working directory."""

from pathlib import Path

RESULTS = Path("results")
CACHE = RESULTS / "cache"
LOGS = RESULTS / "logs"
TENSORBOARD = LOGS / "tensorboard"

MANIFESTS = CACHE / "manifests"  # named by their content
CHECKPOINTS = CACHE / "checkpoints"  # the state of unfinished jobs
JOB_SPECS = CACHE / "jobs"
STATUS = CACHE / "status"  # progress and error records of the current run
METADATA = CACHE / "metadata"  # file checksums and encoder revisions, which speed up planning
CONFIGS = CACHE / "configs"  # written by the Python API
TABLES = CACHE / "tables"  # likewise
EXCERPTS = CACHE / "excerpts"  # the audio that detectors' pages play
PACKAGE_LINK = CACHE / "package"  # puts scenebench on the path of a conda environment
INVALIDATION_STAMP = METADATA / "invalidated"

BOOKKEEPING = (JOB_SPECS, STATUS, METADATA, CONFIGS, TABLES, EXCERPTS, PACKAGE_LINK)
