"""What the stages that train share: `train`, `replay` and `final`."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from scenebench.base.arrays import SerializableRecord
from scenebench.base.markers import unkeyed
from scenebench.base.settings import Settings
from scenebench.config.study import Candidate, Study
from scenebench.features.frontend import FrontEnd
from scenebench.features.store import FeatureStore
from scenebench.models import AnyModel
from scenebench.models.contract import TrainingOptions
from scenebench.pipeline.cache.artifacts import get_checksums
from scenebench.pipeline.job import Divisibility, Job
from scenebench.pipeline.plan.estimates import BASE_STARTUP, estimate_training
from scenebench.pipeline.plan.planner import Planner, list_modules, slugify
from scenebench.pipeline.stages.contract import Stage
from scenebench.pipeline.stages.extract import plan_extraction
from scenebench.pipeline.stages.split import get_split_key, plan_split
from scenebench.pipeline.stages.split_file import load_clip_column
from scenebench.pipeline.stages.weights import get_feature_label, load_weights, plan_weights
from scenebench.training import FoldResult, Learner


class FoldResults(SerializableRecord):
    """The output of a `train` job."""

    folds: list[FoldResult]


class CandidateSpec(Settings):
    model: AnyModel
    front_end: FrontEnd
    shards: list[list[str]]  # for each part of the feature set
    weights: list[str | None]  # likewise

    def list_shards(self) -> list[str]:
        return [path for part in self.shards for path in part]

    def list_weights(self) -> list[str]:
        return [path for path in self.weights if path]

    def load_feature_weights(self) -> dict[str, np.ndarray]:
        return self.front_end.feature.combine_arrays(list(map(load_weights, self.weights)))


class TrainingParams(Settings):
    splits: str
    candidates: list[CandidateSpec]  # several are a halving search, or a final model's choices
    options: TrainingOptions

    def load_learners(self, candidates: Sequence[CandidateSpec]) -> list[Learner]:
        clip_shards = load_clip_column(self.splits, "shard")
        open_store = cache(lambda *shards: FeatureStore.open(shards, clip_shards))
        load_pretrained = cache(load_weights)
        return [
            Learner(
                spec.model,
                spec.front_end.feature.combine_stores([open_store(*part) for part in spec.shards]),
                load_pretrained(spec.weights[0]) if spec.model.is_pretrained else {},
                spec.front_end.frame_grid,
            )
            for spec in candidates
        ]


def get_feature_checksums(candidates: Iterable[CandidateSpec]) -> list[str]:
    return get_checksums(path for spec in candidates for path in spec.list_shards())


@unkeyed
def get_point_label(candidates: Sequence[Candidate], seed: int) -> str:
    """Name a grid point by its non-default settings, so that all studies use one path for it."""
    if len(candidates) > 1:
        settings: dict[str, Any] = {"best_of": len(candidates)}
    else:
        settings = candidates[0].model.model_dump(exclude_defaults=True, exclude={"import_path"})
        settings |= settings.pop("params", {})
    label = slugify("_".join(f"{k}-{v}" for k, v in sorted(settings.items())) or "default", 100)
    return f"{label}_seed-{seed}" if seed else label


@unkeyed
def create_training_job(
    planner: Planner,
    stage: Stage,
    study: Study,
    seed: int,
    candidates: list[Candidate],
    is_search: bool,
    *,
    arguments: Mapping[str, Any],
    wildcards: Mapping[str, str],
    data: Mapping[str, Any] = {},
    fold_count: int = 1,
    includes_final: bool = False,
) -> Job:
    """Create a job that trains one of `candidates`. `arguments` are the stage's own params."""
    config, dataset, first = planner.config, planner.dataset, candidates[0]
    options = TrainingOptions(
        seed=seed,
        balanced=study.class_weight == "balanced",
        precision=config.precision if first.model.is_network else "auto",
    )
    specs, candidate_settings, feature_code, modules = [], [], [], set()
    array_keys = []
    for candidate in candidates:
        parts = candidate.feature.parts
        extractions = [plan_extraction(planner, part) for part in parts]
        specs.append(
            CandidateSpec(
                model=candidate.model,
                front_end=FrontEnd(feature=candidate.feature, rate=dataset.sample_rate),
                shards=[[job.output for job in jobs] for jobs in extractions],
                weights=[plan_weights(planner, part) for part in parts],
            )
        )
        feature_keys = [jobs[0].key_parts for jobs in extractions]
        candidate_settings.append(
            [candidate.model.serialize(), [k["settings"] for k in feature_keys]]
        )
        feature_code += [key_parts["code"] for key_parts in feature_keys]
        array_keys += [key_parts["arrays"] for key_parts in feature_keys if "arrays" in key_parts]
        modules.update(list_modules(candidate.model))
        if parts != [candidate.feature]:  # their stores are joined while training
            modules.update(list_modules(candidate.feature))
    precisions = [
        c.model.select_precision(config.precision) for c in candidates if c.model.is_network
    ]
    splits = plan_split(planner, includes_final)
    job = planner.create_job(
        stage,
        stage.params_type(splits=splits, candidates=specs, options=options, **arguments),
        estimate_training(dataset, candidates, is_search, fold_count),
        settings={
            "candidate": candidate_settings,
            "seed": seed,
            "training options": [options.model_dump(exclude={"seed", "precision"}), config.threads],
        },
        data={
            "precision": precisions,
            "audio": dataset.audio_key,
            "arrays": array_keys,
            "feature code": feature_code,
            "labels or folds": get_split_key(planner, includes_final),
            **data,
        },
        modules=modules,
        wildcards={
            "feature": get_feature_label(first.feature),
            "model": slugify(first.model.user_import_path or first.model.kind),
            "point": get_point_label(candidates, seed),
            **wildcards,
        },
        inputs={
            "splits": [splits],
            "features": [path for spec in specs for path in spec.list_shards()],
            "weights": [path for spec in specs for path in spec.list_weights()],
        },
    )
    job.threads = config.threads
    job.preload_modules = [*first.model.preload_modules]
    if (task_count := first.model.count_tasks()) > 1:
        sibling_count = dataset.fold_count if "fold" in wildcards else 1
        job.divisibility = Divisibility(
            task_count, BASE_STARTUP.seconds, job.estimate.memory_mb / 2, sibling_count
        )
    job.precisions = precisions
    job.benefits_from_gpu |= bool(first.model.user_import_path)  # its cost is unknown
    return job
