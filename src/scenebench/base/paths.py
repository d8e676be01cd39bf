"""The locations of scenebench's own files."""

import os
from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]
# A wheel bundles the workflow inside the package; a checkout has it at the repository root.
WORKFLOW_ROOT = (
    PACKAGE_DIRECTORY / "bundle"
    if (PACKAGE_DIRECTORY / "bundle").is_dir()
    else PACKAGE_DIRECTORY.parents[1]
)
STUDIES_DIRECTORY = WORKFLOW_ROOT / "workflow" / "studies"


def get_user_cache_directory() -> Path:
    """Return the cache directory that all of the user's projects share. It may not exist."""
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "scenebench")
