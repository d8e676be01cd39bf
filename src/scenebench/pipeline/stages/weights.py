"""Download a feature set's pretrained weights."""

from pathlib import Path

import numpy as np

from scenebench.base import arrays
from scenebench.base.errors import InputError
from scenebench.base.markers import unkeyed
from scenebench.base.settings import Settings
from scenebench.features import AnyFeature
from scenebench.features.contract import Feature
from scenebench.pipeline.cache.artifacts import get_unavailable_reason
from scenebench.pipeline.execute.context import JobContext
from scenebench.pipeline.job import ResourceEstimate
from scenebench.pipeline.plan.estimates import estimate_startup
from scenebench.pipeline.plan.planner import Planner, list_modules, slugify
from scenebench.pipeline.stages.contract import Stage


class WeightsParams(Settings):
    feature: AnyFeature


def load_weights(path: str | None) -> dict[str, np.ndarray]:
    """`path` is None for a feature set that is not pretrained."""
    if path is None:
        return {}
    if reason := get_unavailable_reason([path]):
        raise InputError(reason)
    return arrays.load_npz(path)


def run_weights(params: WeightsParams, context: JobContext) -> None:
    context.write_output(
        None, lambda path, _: arrays.save_npz(path, **params.feature.fetch_weights())
    )


STAGE = Stage("weights", WeightsParams, run_weights, ("{encoder}/{key}/weights.npz",))


@unkeyed
def plan_weights(planner: Planner, feature: Feature) -> str | None:
    if not (source := feature.weights_source):
        return None
    # The weights are in memory several times over while they load.
    startup, megabytes = estimate_startup(source), source.estimate_cost(0, 16000).megabytes
    return planner.add_job(
        STAGE,
        WeightsParams(feature=source),
        ResourceEstimate(
            startup.seconds + megabytes / 100, startup.megabytes + megabytes, megabytes / 4
        ),
        settings={"settings": source.get_key_settings()},
        modules=list_modules(source),
        wildcards={"encoder": get_feature_label(source)},
    ).output


@unkeyed
def get_feature_label(feature: Feature) -> str:
    """Name a feature set by its settings alone, so that all studies use one path for it."""
    names = [
        Path(getattr(part.weights_source, "model", None) or part.user_import_path or part.kind).name
        for part in feature.parts
    ]
    return slugify("+".join(names))
