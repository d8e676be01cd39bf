"""Loading the functions and classes that a config names by import path."""

import importlib
import inspect
import os
import re
import sys
import sysconfig
import traceback
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from scenebench.base.errors import InputError, format_unknown_name
from scenebench.base.markers import unkeyed
from scenebench.base.paths import PACKAGE_DIRECTORY, WORKFLOW_ROOT

KEYWORD_LITERALS = {"true": True, "false": False, "none": None, "null": None}


def is_import_path(name: str) -> bool:
    return bool(re.fullmatch(r"[\w/.]+[.:]\w+", name))


def split_import_path(import_path: str) -> tuple[str, str]:
    """Split `package.module.Name`, `module:Name` or `path/file.py:Name` into module and name."""
    module_name, name = import_path.rsplit(":" if ":" in import_path else ".", 1)
    return module_name.removesuffix(".py").removeprefix("./").replace("/", "."), name


@cache
def import_callable(import_path: str) -> Any:
    """Import the callable at `import_path`, searching the working directory first."""
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    module_name, name = split_import_path(import_path)
    # Cached bytecode misses a same-size edit within one second, which the cache key would detect.
    previous_setting, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        module = importlib.import_module(module_name)
    except Exception as error:
        raise InputError(f"Cannot import {import_path}: {type(error).__name__}: {error}") from error
    finally:
        sys.dont_write_bytecode = previous_setting
    if not callable(getattr(module, name, None)):
        public_names = [member for member in dir(module) if not member.startswith("_")]
        raise InputError(
            f"Cannot import {import_path}: {format_unknown_name('name', name, public_names)}"
        )
    return getattr(module, name)


def is_user_code(path: str | Path) -> bool:
    """Return whether `path` holds the user's code, as opposed to a library's or scenebench's."""
    resolved = Path(path).resolve()
    library_directories = (
        sysconfig.get_path("stdlib"),
        PACKAGE_DIRECTORY,
        WORKFLOW_ROOT / "workflow",
    )
    return (
        resolved.exists()
        and not {"site-packages", "dist-packages"} & set(resolved.parts)
        and not any(resolved.is_relative_to(Path(root).resolve()) for root in library_directories)
    )


def get_user_frames(error: BaseException) -> list[traceback.FrameSummary]:
    """Return the traceback frames of `error` that are in the user's code, innermost last."""
    return [
        frame for frame in traceback.extract_tb(error.__traceback__) if is_user_code(frame.filename)
    ]


def validate_arguments(
    import_path: str, arguments: Mapping[str, Any], config_path: str, positional_count: int = 0
) -> dict[str, Any]:
    """Validate keyword arguments against a callable's signature, and parse their literals.

    scenebench itself supplies the leading positional arguments. `config_path` locates errors.
    """
    signature = inspect.signature(import_callable(import_path))
    try:
        signature.bind(*range(positional_count), **arguments)
    except TypeError as error:
        valid_names = list(signature.parameters)[positional_count:]
        errors = [
            format_unknown_name("key", key, valid_names)
            for key in arguments
            if key not in valid_names
        ]
        raise InputError(f"{config_path}: {import_path}: {'; '.join(errors) or error}") from None
    return {name: _parse_literals(value) for name, value in arguments.items()}


@unkeyed
def format_call(import_path: str, arguments: Mapping[str, Any]) -> str:
    """Format a call expression, such as `module:function(size=3)`."""
    return f"{import_path}({', '.join(f'{name}={value!r}' for name, value in arguments.items())})"


def _parse_literals(value: Any) -> Any:
    """Convert strings such as `3`, `1e-3` or `true`, which the command line and YAML can pass."""
    if isinstance(value, list):
        return [_parse_literals(item) for item in value]
    if isinstance(value, dict):
        return {str(name): _parse_literals(item) for name, item in value.items()}
    if not isinstance(value, str):
        return value
    if re.fullmatch(r"-?(0|[1-9]\d*)", value):
        return int(value)
    if re.fullmatch(r"-?(\d*\.\d+|\d+\.?\d*[eE][-+]?\d+)", value):
        return float(value)
    return KEYWORD_LITERALS.get(value.lower(), value)
