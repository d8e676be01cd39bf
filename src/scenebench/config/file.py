"""Reading config files, with limits on their size and no duplicate keys."""

from collections import Counter
from pathlib import Path
from typing import Any

import yaml

from scenebench.base import limits
from scenebench.base.errors import InputError

DEFAULT_CONFIG_PATH = Path(
    "config.yaml"
)  # read from the working directory when no other file is named


class _UniqueKeyLoader(yaml.SafeLoader):
    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        keys = Counter(key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode))
        for key, count in keys.items():
            if count > 1:
                raise yaml.MarkedYAMLError(None, None, f"{key!r} is given twice", node.start_mark)
        return node


def read_config_file(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            values = yaml.load(file, _UniqueKeyLoader) or {}
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None
    except RecursionError:
        raise InputError(
            f"{path} is nested past the limit of {limits.MAX_CONFIG_DEPTH} levels."
        ) from None
    if not isinstance(values, dict):
        raise InputError(f"{path} must be a mapping of `key: value` lines.")
    if "__use_yte__" in values:
        raise InputError(
            f"{path} asks for templating (`__use_yte__`), which would run code from it."
        )
    check_size(values)
    return values


def merge_mappings(base: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """Merge mappings recursively. Any other value in `overrides` replaces that in `base`."""
    return base | {
        key: merge_mappings(base[key], value)
        if isinstance(value, dict) and isinstance(base.get(key), dict)
        else value
        for key, value in overrides.items()
    }


def merge_config_files(files: list[Path], overrides: dict[str, Any]) -> dict[str, Any]:
    """Merge `files`, or else the working directory's config file, and apply `overrides`."""
    values: dict[str, Any] = {}
    if not files and DEFAULT_CONFIG_PATH.exists():
        files = [DEFAULT_CONFIG_PATH]
    for path in files:
        values = merge_mappings(values, read_config_file(Path(path)))
    return merge_mappings(values, overrides)


def check_size(config: Any) -> None:
    """Enforce the limits breadth-first, since YAML aliases can expand without bound."""
    level, value_count = [config], 0
    for _ in range(limits.MAX_CONFIG_DEPTH):
        containers = [item for item in level if isinstance(item, dict | list)]
        value_count += sum(map(len, containers))
        limits.enforce_limit(
            value_count, limits.MAX_CONFIG_VALUES, "values in the config", "Make it shorter."
        )
        level = [
            child
            for item in containers
            for child in (item.values() if isinstance(item, dict) else item)
        ]
    if any(isinstance(item, dict | list) for item in level):
        raise InputError(
            f"The config is nested past the limit of {limits.MAX_CONFIG_DEPTH} levels."
        )
