"""The base class of feature sets and models: a kind and frozen settings."""

import importlib
from collections.abc import Collection, Mapping
from typing import Any, ClassVar, NamedTuple

from scenebench.base.settings import Settings


class Cost(NamedTuple):
    """A rough resource estimate for one core, excluding process startup."""

    seconds: float
    megabytes: float
    host_seconds: float = 0  # host-side seconds, such as kernel launches, that a GPU cannot shorten


class Component(Settings):
    """A feature set or model. Each concrete subclass sets `kind`."""

    kind: ClassVar[str]  # used in configs and stored in saved models, so it must never change
    libraries: ClassVar[tuple[str, ...]] = ()  # numerical dependencies besides NumPy and SciPy
    preload_modules: ClassVar[tuple[str, ...]] = ()  # slow imports, for the fork server to share

    @property
    def user_import_path(self) -> str | None:
        """The import path from the user's config, or None for a built-in component."""
        return getattr(self, "import_path", None)

    @property
    def wrapped_component(self) -> "Component | None":
        """The component that does its work, whose code its cache key must cover too."""
        return None

    def serialize(self) -> dict[str, Any]:
        """Return the kind and settings as JSON-compatible values."""
        return {"kind": self.kind, "settings": self.model_dump(mode="json")}


def import_component_class(package: str, kind: str) -> Any:
    """Import `<package>.<kind>` and return the class in it that declares `kind`."""
    module = importlib.import_module(f"{package}.{kind}")
    classes = (member for member in vars(module).values() if isinstance(member, type))
    return next(cls for cls in classes if vars(cls).get("kind") == kind)


def deserialize_component(
    package: str, kinds: Collection[str], dump: Mapping[str, Any] | Component
) -> Any:
    """Rebuild a serialized component. Only `kinds` are allowed, so a file cannot pick an import."""
    if isinstance(dump, Component):
        return dump
    if dump["kind"] not in kinds:
        raise ValueError(f"unknown kind {dump['kind']!r}")
    return import_component_class(package, dump["kind"])(**dump["settings"])
