"""Rough costs that several stages share. They size cluster requests and weight the progress bar."""

import math
from importlib.metadata import distributions

from scenebench.base.component import Component, Cost
from scenebench.base.devices import MAX_CACHED_FEATURES_MB
from scenebench.config.study import Candidate
from scenebench.features.contract import Feature
from scenebench.models.contract import ProblemSize
from scenebench.pipeline.job import Divisibility, ResourceEstimate
from scenebench.pipeline.plan.dataset import DatasetPlan
from scenebench.pipeline.plan.workers import estimate_shard_divisibility
from scenebench.training import estimate_halving_cost

BASE_STARTUP = Cost(0.5, 90)
LIBRARY_STARTUP = {"torch": Cost(5, 480), "scikit-learn": Cost(1.6, 180)}
CUDA_STARTUP = Cost(5, 700)
DECODING_SECONDS_PER_SAMPLE = 1.5e-8
GPU_SPEEDUP = 25  # over one core: a half to a quarter of an H200's on the papers' networks
# Assumed where a feature set's settings do not give its dimension.
DEFAULT_FRAME_DIM, DEFAULT_VECTOR_DIM = 64, 10_000


def estimate_startup(*components: Component) -> Cost:
    libraries = (name for component in components for name in component.libraries)
    return max([BASE_STARTUP, *(LIBRARY_STARTUP.get(name, BASE_STARTUP) for name in libraries)])


def estimate_training_shape(dataset: DatasetPlan, feature: Feature, seconds: float) -> ProblemSize:
    training_fraction = 1 - 1 / dataset.fold_count if dataset.fold_count > 1 else 0.8
    clip_count = math.ceil(dataset.clip_count * training_fraction)
    unlabelled_count = clip_count * dataset.unlabelled_count // dataset.clip_count
    clip_count = dataset.target.count_training_rows(clip_count, unlabelled_count)
    clip_count *= feature.estimate_example_count(seconds)
    is_multilabel = not dataset.target.is_exclusive
    feature_dim = feature.feature_dim or (
        DEFAULT_FRAME_DIM if feature.frame_rate else DEFAULT_VECTOR_DIM
    )
    frame_count = feature.estimate_frame_count(seconds, dataset.sample_rate)
    return ProblemSize(clip_count, frame_count, feature_dim, dataset.class_count, is_multilabel)


def estimate_tabulation(dataset: DatasetPlan, result_count: int = 1) -> ResourceEstimate:
    """For a job that holds a row per clip, and `result_count` sets of probabilities."""
    return ResourceEstimate(
        1.5 + dataset.clip_count * (3e-5 + 1e-6 * result_count),
        200 + dataset.clip_count * (5e-3 + 8e-6 * result_count * dataset.class_count),
    )


def estimate_shard_decoding(dataset: DatasetPlan) -> Cost:
    sample_count = dataset.sample_rate * dataset.mean_seconds
    clip_seconds = 2e-4 + DECODING_SECONDS_PER_SAMPLE * sample_count
    buffer_mb = 1.2e-5 * dataset.sample_rate * dataset.max_seconds
    return Cost(
        dataset.clip_count / len(dataset.shard_keys) * clip_seconds,
        BASE_STARTUP.megabytes + 1e-3 * dataset.clip_count + buffer_mb,
    )


def estimate_shard_extraction(dataset: DatasetPlan, feature: Feature) -> ResourceEstimate:
    clip_count = dataset.clip_count / len(dataset.shard_keys)
    startup, decoding = estimate_startup(*feature.parts), estimate_shard_decoding(dataset)
    shape = estimate_training_shape(dataset, feature, dataset.mean_seconds)
    clip_cost = feature.estimate_cost(dataset.mean_seconds, dataset.sample_rate)
    working_mb = feature.estimate_cost(dataset.max_seconds, dataset.sample_rate).megabytes
    fixed_seconds = startup.seconds + decoding.seconds
    return ResourceEstimate(
        fixed_seconds + clip_count * clip_cost.seconds,
        startup.megabytes + decoding.megabytes + working_mb,
        4e-6 * clip_count * shape.frame_count * shape.feature_dim,
        fixed_seconds + CUDA_STARTUP.seconds + clip_count * _get_gpu_seconds(clip_cost),
        CUDA_STARTUP.megabytes + 2 * working_mb if _can_use_gpu(feature) else 0,
    )


def estimate_extraction_divisibility(dataset: DatasetPlan, feature: Feature) -> Divisibility | None:
    """The user's code and ONNX Runtime's CUDA provider may not survive a fork."""
    if feature.user_import_path or (_can_use_gpu(feature) and not feature.precisions):
        return None
    worker_mb = estimate_shard_decoding(dataset).megabytes
    worker_mb += feature.estimate_cost(dataset.max_seconds, dataset.sample_rate).megabytes
    startup_seconds = estimate_startup(*feature.parts).seconds
    estimate = estimate_shard_extraction(dataset, feature)
    return estimate_shard_divisibility(dataset, estimate, startup_seconds, worker_mb)


def _get_gpu_seconds(cost: Cost) -> float:
    return cost.host_seconds + cost.seconds / GPU_SPEEDUP


def _can_use_gpu(feature: Feature) -> bool:
    if getattr(feature.wrapped_component or feature, "is_onnx", False):
        return any(distributions(name="onnxruntime-gpu"))
    return bool(feature.precisions)


def estimate_fold_seconds(
    dataset: DatasetPlan, candidates: list[Candidate], is_search: bool, on_gpu: bool = False
) -> float:
    """To train the slowest of `candidates` on one fold, or to run a halving search among them."""
    seconds = []
    for candidate in candidates:
        shape = estimate_training_shape(dataset, candidate.feature, dataset.mean_seconds)
        cost = candidate.model.estimate_cost(shape)
        loading_seconds = shape.clip_count * (3e-5 + 4e-9 * shape.frame_count * shape.feature_dim)
        seconds.append((_get_gpu_seconds(cost) if on_gpu else cost.seconds) + loading_seconds)
    if is_search:
        return estimate_halving_cost(len(seconds)) * sum(seconds) / len(seconds)
    return max(seconds)


def estimate_training(
    dataset: DatasetPlan, candidates: list[Candidate], is_search: bool, fold_count: int = 1
) -> ResourceEstimate:
    startup, working_mb, feature_mb = estimate_startup(candidates[0].model), 0.0, 0.0
    for candidate in candidates:
        shape = estimate_training_shape(dataset, candidate.feature, dataset.mean_seconds)
        longest = estimate_training_shape(dataset, candidate.feature, dataset.max_seconds)
        costs = map(candidate.model.estimate_cost, (shape, longest._replace(clip_count=1)))
        working_mb = max(working_mb, *(cost.megabytes for cost in costs))
        feature_mb = max(
            feature_mb, 4e-6 * dataset.clip_count * shape.frame_count * shape.feature_dim
        )
    estimate = ResourceEstimate(
        startup.seconds + fold_count * estimate_fold_seconds(dataset, candidates, is_search),
        startup.megabytes + working_mb + 3e-4 * dataset.clip_count,
        0.01 + 4e-6 * dataset.clip_count * dataset.class_count * fold_count / dataset.fold_count,
    )
    if not candidates[0].model.is_network:
        return estimate
    resident_mb = min(MAX_CACHED_FEATURES_MB, feature_mb)
    gpu_seconds = fold_count * estimate_fold_seconds(dataset, candidates, is_search, on_gpu=True)
    return estimate._replace(
        gpu_seconds=startup.seconds + CUDA_STARTUP.seconds + gpu_seconds,
        # A GPU runs the stock layers, which keep about twice as much for their gradients.
        gpu_mb=CUDA_STARTUP.megabytes + 2 * working_mb + resident_mb,
        optional_gpu_mb=resident_mb,
    )
