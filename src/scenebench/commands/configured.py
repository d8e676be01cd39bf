"""The config that Snakemake would run, given the same options."""

import os
from pathlib import Path
from typing import Any

from scenebench.base.errors import InputError
from scenebench.config.file import merge_config_files


def load_config_values(
    configfile: list[Path], config: list[str], directory: Path
) -> dict[str, Any]:
    """Change to `directory`, and merge the config files with the `--config` overrides."""
    paths = [path.absolute() for path in configfile]
    os.chdir(directory)
    return merge_config_files(paths, parse_config_overrides(config))


def parse_config_overrides(assignments: list[str]) -> dict[str, Any]:
    if not assignments:
        return {}
    from snakemake.cli import parse_config

    try:
        return parse_config(assignments)
    except ValueError as error:
        raise InputError(f"--config: {error}") from None
