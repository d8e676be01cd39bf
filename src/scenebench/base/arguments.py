"""Validation of the arguments of the public Python functions."""

import os
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from scenebench.base.errors import InputError

_get_adapter = cache(TypeAdapter)


def validate_argument(name: str, value: object, annotation: Any, expected: str) -> Any:
    """Return `value` converted to `annotation`, or raise InputError that states `expected`."""
    error = InputError(f"`{name}` must be {expected}, not {value!r}.")
    if isinstance(value, bool):  # pydantic would convert it to a number
        raise error
    try:
        return _get_adapter(annotation).validate_python(value)
    except ValidationError:
        raise error from None


def validate_path(name: str, value: object) -> Path:
    """Return `value` as a Path. An empty string is refused, since Path reads it as `.`."""
    if not isinstance(value, str | os.PathLike) or value == "" or "\0" in str(value):
        raise InputError(f"`{name}` must be a path, not {value!r}.")
    return Path(value)
