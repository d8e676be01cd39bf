"""Resolving the names in a system's `features` to feature sets."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from scenebench.base import imports
from scenebench.base.errors import InputError, format_unknown_name
from scenebench.features import FEATURE_KINDS, resolve_feature
from scenebench.features.contract import Feature
from scenebench.features.embedding import ENCODER_PRESETS
from scenebench.features.joined import JoinedFeature


@dataclass(frozen=True)
class FeatureResolver:
    variants: dict[str, dict[str, Any]]
    encoders: list[str]  # for an embedding that names no model
    precision: str
    pin_feature: Callable[[Feature], Feature]

    def resolve(self, name: str, key_path: str) -> dict[str, Feature]:
        """Return feature sets by label: one for `a+b`, and one per encoder for an embedding."""
        if "+" not in name or name in self.variants:
            return self._resolve_single(name, key_path)
        parts = [self._resolve_single(part.strip(), key_path) for part in name.split("+")]
        return {name: JoinedFeature(sets=[feature for part in parts for feature in part.values()])}

    def _resolve_single(self, name: str, key_path: str) -> dict[str, Feature]:
        valid_names = [*self.variants, *FEATURE_KINDS, *ENCODER_PRESETS]
        if name not in valid_names and not imports.is_import_path(name):
            raise InputError(f"{key_path}: {format_unknown_name('feature set', name, valid_names)}")
        default = (
            {"base": "embedding", "model": name} if name in ENCODER_PRESETS else {"base": name}
        )
        definition = self.variants.get(name, default)
        definitions = {name: definition}
        if definition.get("base") == "embedding":
            encoders = [definition["model"]] if "model" in definition else self.encoders
            definitions = {}
            for encoder in encoders:
                label = f"{name}:{encoder}" if len(encoders) > 1 else name
                definitions[label] = {"precision": self.precision, "model": encoder} | definition
        return {
            label: self.pin_feature(resolve_feature(settings, f"features.{name}"))
            for label, settings in definitions.items()
        }
