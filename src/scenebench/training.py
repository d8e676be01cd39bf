"""Training a candidate on one fold, and predicting that fold's test clips."""

import importlib
import logging
import math
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scenebench.base.arrays import SerializableRecord
from scenebench.base.errors import InputError
from scenebench.base.machine import Machine
from scenebench.base.markers import unkeyed
from scenebench.data.splits import VALIDATE, Splits
from scenebench.features.contract import FrameGrid
from scenebench.features.store import FeatureStore
from scenebench.models.contract import (
    CandidateFailedError,
    DivergedError,
    History,
    Model,
    ProblemSize,
    TrainingOptions,
    TrainingTask,
    Weights,
)
from scenebench.models.examples import Examples
from scenebench.models.frame_examples import FrameExamples, get_span_frames, list_spans
from scenebench.models.trained_model import TrainedModel
from scenebench.targets import get_target
from scenebench.targets.decisions.track import Track, pool_track
from scenebench.targets.predictions import Predictions

# Successive halving trains all candidates for the first fraction of their epochs, the best quarter
# up to the second fraction, and so on. On a large grid that is under a fifth of all epochs.
RUNG_FRACTIONS = 1 / 12, 1 / 4, 1
REDUCTION_FACTOR = 4
logger = logging.getLogger(__name__)


class Learner(NamedTuple):
    """A candidate that is ready to train: a model and its extracted features."""

    model: Model
    store: FeatureStore
    pretrained: Weights = {}  # the encoder's weights, for a model that fine-tunes them
    frame_grid: FrameGrid | None = None  # of `store`, for a frame-level model


class TrainingRecord(SerializableRecord):
    """The size, timings, history and hardware of one training."""

    candidate: int = 0  # the index of the candidate that a halving search selected
    shape: ProblemSize
    parameters: int
    multiply_adds: int | None
    train_seconds: float
    predict_seconds: float = 0
    history: History
    device: str
    precision: str
    machine: Machine


class FoldResult(SerializableRecord):
    """A candidate's predictions on one fold, or the reason why it failed."""

    predictions: Predictions | None = None
    record: TrainingRecord | None = None
    failure: str | None = None


@dataclass(frozen=True)
class FoldTrainer:
    """Trains on one fold of `splits`."""

    splits: Splits
    fold: int
    options: TrainingOptions = field(default_factory=TrainingOptions)
    workspace: Path | None = None  # for checkpoints; without one, a training cannot resume
    on_progress: Callable[[float], None] = lambda fraction: None
    log_directory: Path | None = None  # for TensorBoard events

    def train_and_predict(self, *learners: Learner) -> FoldResult:
        """Call `train`, and predict the fold's test clips."""
        try:
            model, record = self.train(*learners)
            start_time = time.perf_counter()
            learner = learners[record.candidate]
            predictions = predict_fold(
                model, learner.store, self.splits, self.fold, learner.frame_grid
            )
        except CandidateFailedError as error:
            logger.info("failed: %s", error)
            return FoldResult(failure=str(error))
        record = record.model_copy(update={"predict_seconds": time.perf_counter() - start_time})
        return FoldResult(predictions=predictions, record=record)

    def train(self, *learners: Learner) -> tuple[TrainedModel, TrainingRecord]:
        """Train one candidate, or select the best of several by successive halving."""
        if self.workspace is None:
            with tempfile.TemporaryDirectory() as directory:
                return replace(self, workspace=Path(directory)).train(*learners)
        if len(learners) > 1:
            return self._run_halving(learners, self.workspace)
        return self._fit(learners[0], self.workspace)

    def _fit(
        self, learner: Learner, workspace: Path, epoch_fraction: float = 1
    ) -> tuple[TrainedModel, TrainingRecord]:
        splits, store, target = self.splits, learner.store, get_target(self.splits)
        model, clips = (
            learner.model.adapt_to_target(target.name),
            splits.get_training_indices(self.fold),
        )
        frames = self._load_frames(learner, clips)
        clips = clips[target.select_training_rows(splits.labels[clips], self.options.seed)]
        # A model has outputs only for the classes of its training clips.
        is_seen = target.count_classes(splits.labels[clips], len(splits.classes)) > 0
        if frames:
            is_seen = np.isin(np.arange(len(splits.classes)), frames.events.labels)
            frames = frames.select_classes(is_seen)
        normaliser = frames.fit_normaliser() if frames else model.fit_normaliser(store, clips)
        labels = target.select_classes(splits.labels[clips], is_seen)
        if label_scaling := target.fit_label_scaling(labels):
            labels = label_scaling.scale_labels(labels)
        task = TrainingTask(
            Examples(store, normaliser, clips, labels),
            splits.roles[self.fold, clips] == VALIDATE,
            splits.groups[clips],
            int(is_seen.sum()),
            workspace,
            self.options,
            target.model_target,
            epoch_fraction,
            self.on_progress,
            learner.pretrained,
            self.log_directory,
            frames,
        )
        # Models import their libraries lazily, which must not count as training time.
        importlib.import_module("lightning.pytorch" if model.is_network else "sklearn.linear_model")
        start_time = time.perf_counter()
        result = model.fit(task)
        train_seconds = result.previous_seconds + time.perf_counter() - start_time
        float_weights = [array for array in result.weights.values() if array.dtype.kind == "f"]
        if not all(np.isfinite(array).all() for array in float_weights):
            raise DivergedError("its weights were not finite")
        weight_count = sum(array.size for array in float_weights)
        record = TrainingRecord(
            shape=task.shape,
            parameters=weight_count
            if result.parameter_count is None
            else int(result.parameter_count),
            multiply_adds=result.multiply_adds,
            train_seconds=train_seconds,
            history=result.history,
            device=result.device,
            precision=result.precision,
            machine=Machine.detect(),
        )
        return TrainedModel(
            model, task.examples.normaliser, is_seen, result.weights, target, label_scaling
        ), record

    def _load_frames(self, learner: Learner, clips: np.ndarray) -> FrameExamples | None:
        """Return the training data of a frame-level model, or None for any other."""
        if not (learner.frame_grid and self.splits.timeline):
            return None
        frames = FrameExamples.from_clips(
            learner.store, self.splits.timeline, clips, learner.frame_grid
        )
        if not len(frames.events.starts):
            raise CandidateFailedError(
                f"no training event lies more than {learner.frame_grid.context_seconds:g} s from"
                " the test audio of its file"
            )
        return frames

    def _run_halving(
        self, learners: Sequence[Learner], workspace: Path
    ) -> tuple[TrainedModel, TrainingRecord]:
        """Select by the loss on this fold's validation clips, without using its test clips."""
        if VALIDATE not in self.splits.roles[self.fold]:
            raise InputError(
                "search: halving needs validation clips, but no class has two training recordings"
                " in this fold. Use `search: grid`."
            )
        survivors, progress, train_seconds = list(range(len(learners))), {}, {}
        total_work = estimate_halving_cost(len(learners))
        for fraction, count in plan_rungs(len(learners)):
            losses = {}
            for index in survivors[:count]:
                logger.info("candidate %d, up to %.0f %% of its epochs", index + 1, 100 * fraction)

                def report_progress(completed: float, index: int = index) -> None:
                    progress[index] = completed
                    self.on_progress(sum(progress.values()) / total_work)

                trainer = replace(
                    self,
                    on_progress=report_progress,
                    log_directory=self.log_directory and self.log_directory / str(index),
                )
                try:
                    model, record = trainer._fit(learners[index], workspace / str(index), fraction)
                except DivergedError as error:
                    logger.info("candidate %d is eliminated: %s", index + 1, error)
                    continue
                # After a resume, the history may extend past this rung, which must not use it.
                epoch_count = math.ceil(fraction * learners[index].model.model_dump()["max_epochs"])
                history = record.history[:epoch_count]
                losses[index] = min(epoch["validation_loss"] for epoch in history)
                train_seconds[index] = record.train_seconds
                if min(losses, key=losses.__getitem__) == index:
                    best_model, best_record = model, record
            survivors = sorted(losses, key=losses.__getitem__)
        if not survivors:
            raise DivergedError("every remaining candidate of the halving search diverged")
        update = {"candidate": survivors[0], "train_seconds": sum(train_seconds.values())}
        return best_model, best_record.model_copy(update=update)


def predict_fold(
    model: TrainedModel,
    store: FeatureStore,
    splits: Splits,
    fold: int,
    frame_grid: FrameGrid | None = None,
) -> Predictions:
    """Predict the test clips of `fold`."""
    clips = splits.get_test_indices(fold)
    frames = frame_seconds = None
    with np.errstate(all="ignore"):
        if frame_grid and splits.timeline:
            spans = (get_span_frames(store, *span) for span in list_spans(splits.timeline, clips))
            blocks = (
                block for span in filter(len, spans) for block in model.predict_frames([span])
            )
            frames = np.concatenate([block.astype(np.float16) for block in blocks])
            frame_seconds, windows = (
                frame_grid.frame_seconds,
                splits.timeline.select_rows(clips).windows,
            )
            probabilities = pool_track(Track(frames, frame_seconds), windows)
        else:
            probabilities = model.predict_probabilities([store[clip] for clip in clips])
    if not np.isfinite(probabilities).all():
        raise DivergedError("its predictions were not finite")
    return Predictions(
        split=splits.compute_digest(fold),
        clips=clips,
        decisions=model.target.make_decisions(probabilities),
        probabilities=probabilities if model.settings.gives_probabilities() else None,
        frames=frames,
        frame_seconds=frame_seconds,
    )


def plan_rungs(candidate_count: int) -> list[tuple[float, int]]:
    """Return the epoch fraction and the number of candidates of each rung of a halving search."""
    # The first rung is too short to be decisive, so at least two candidates reach the second.
    second = min(candidate_count, max(2, round(candidate_count / REDUCTION_FACTOR)))
    third = max(1, round(candidate_count / REDUCTION_FACTOR**2))
    return list(zip(RUNG_FRACTIONS, (candidate_count, second, third), strict=True))


@unkeyed
def estimate_halving_cost(candidate_count: int) -> float:
    """Return the total epochs of a halving search, in units of one full training."""
    rungs = zip(plan_rungs(candidate_count), (0, *RUNG_FRACTIONS), strict=False)
    return sum(count * (fraction - previous) for (fraction, count), previous in rungs)
