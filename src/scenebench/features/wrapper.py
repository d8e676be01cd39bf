"""The base class of feature sets that run another one, and share its weights and filter banks."""

from typing import Any, Self

import numpy as np

from scenebench.base.arrays import NamedArrays
from scenebench.features import AnyFeature
from scenebench.features.contract import Feature


class FeatureWrapper(Feature):
    """A subclass implements `build_extractor`."""

    source: AnyFeature

    @property
    def precisions(self) -> list[str]:
        return self.source.precisions

    @property
    def user_import_path(self) -> str | None:
        return self.source.user_import_path

    @property
    def wrapped_component(self) -> Feature:
        return self.source

    @property
    def libraries(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.source.libraries

    @property
    def preload_modules(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.source.preload_modules

    @property
    def weights_source(self) -> Feature | None:
        return self.source.weights_source

    def simplify(self, sample_rate: int) -> Self:
        return self.model_copy(update={"source": self.source.simplify(sample_rate)})

    def get_key_settings(self) -> dict[str, Any]:
        settings = self.model_dump(mode="json") | {"source": self.source.get_key_settings()}
        return {"kind": self.kind, "settings": settings}

    def fetch_weights(self) -> NamedArrays:
        return self.source.fetch_weights()

    def get_filter_banks(self, sample_rate: int) -> NamedArrays:
        return self.source.get_filter_banks(sample_rate)

    def compute(self, signal: np.ndarray, sample_rate: int) -> np.ndarray:
        return next(self.build_extractor(self.fetch_weights())([signal], sample_rate))
