"""Markers that the source hasher recognises."""

from typing import TypeVar

Definition = TypeVar("Definition")


def unkeyed(definition: Definition) -> Definition:
    """Exclude a function or class from cache keys. It must not affect any numerical result."""
    return definition
