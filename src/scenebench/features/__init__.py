"""Feature extraction. Each feature set is a module with a `Feature` subclass, listed here."""

from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator

from scenebench.base import imports
from scenebench.base.component import deserialize_component, import_component_class
from scenebench.base.errors import InputError, format_unknown_name
from scenebench.base.settings import validate_settings
from scenebench.features.contract import Feature
from scenebench.features.function import UserFunctionFeature

# The kinds that a config can name as `base`.
FEATURE_KINDS = [
    "mfcc",
    "lfcc",
    "antimfcc",
    "chroma",
    "apgd",
    "logmel",
    "summary",
    "texture",
    "embedding",
    "samples",
    "precomputed",
]

# The kinds that are made from those, for a join or to suit a model.
DERIVED_KINDS = [
    "function",
    "joined",
    "segmented",
    "per_segment",
    "prepared",
    "continuous",
    "precomputed_track",
]

AnyFeature = Annotated[
    Feature,
    PlainValidator(partial(deserialize_component, __name__, [*FEATURE_KINDS, *DERIVED_KINDS])),
    PlainSerializer(Feature.serialize),
]


def resolve_feature(definition: Mapping[str, Any], config_path: str) -> Feature:
    """Validate `{base: ..., <setting>: ...}`, where `base` is a built-in kind or an import path."""
    settings = dict(definition)
    base = str(settings.pop("base", ""))
    if base in FEATURE_KINDS:
        return validate_settings(import_component_class(__name__, base), settings, config_path)
    if imports.is_import_path(base):
        params = imports.validate_arguments(base, settings, config_path, positional_count=2)
        return UserFunctionFeature(import_path=base, params=params)
    if not base:
        raise InputError(
            f"{config_path}: set `base` to the feature set that it configures, such as `base: mfcc`"
        )
    raise InputError(f"{config_path}: {format_unknown_name('feature set', base, FEATURE_KINDS)}")
