"""What a stage supplies. Its module also has an `@unkeyed` function that plans its jobs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

# Every target imports its metrics, which neither the folds nor a training use.
METRICS_PACKAGES = ("scenebench.targets.metrics",)


@dataclass(frozen=True)
class Stage:
    name: str  # of its rule and its module
    params_type: type[Any]  # a subclass of Settings
    run: Callable[[Any, Any], None]  # takes the params and a JobContext
    outputs: tuple[str, ...] = ()  # its rule's patterns below results/cache/<name>/
    keys_text: bool = False  # messages are part of its output, so all of its code is keyed
    unkeyed_packages: tuple[str, ...] = ()  # imported by its code, and never called
    requires_encoders: bool = False  # it is skipped if an input lacks an unavailable encoder
    preload: tuple[str, ...] = ()  # libraries that it imports indirectly, for the fork server
    warm_up: Callable[[], None] = lambda: None  # the fork server calls it once, after the imports

    @property
    def module(self) -> str:
        return self.run.__module__
