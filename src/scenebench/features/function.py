"""A feature function that the user's config names by import path."""

from typing import Any

import numpy as np

from scenebench.base import imports
from scenebench.base.markers import unkeyed
from scenebench.features.contract import Feature


class UserFunctionFeature(Feature):
    """Calls `function(signal, sample_rate, **params)`."""

    kind = "function"
    import_path: str
    params: dict[str, Any]

    def compute(self, signal: np.ndarray, sample_rate: int) -> np.ndarray:
        # A copy, since several front ends may share the signal and the function may modify it.
        frames = imports.import_callable(self.import_path)(
            signal.copy(), sample_rate, **self.params
        )
        return np.atleast_2d(frames)

    @unkeyed
    def describe(self, sample_rate: int) -> str:
        return f"the output of {imports.format_call(self.import_path, self.params)}"
