"""The interface of a model: its training input, its methods and its result."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np

from scenebench.base.component import Component, Cost
from scenebench.base.errors import InputError
from scenebench.base.markers import unkeyed
from scenebench.base.settings import Settings
from scenebench.features.contract import Feature
from scenebench.features.store import FeatureStore
from scenebench.models.examples import Examples, Normaliser
from scenebench.models.frame_examples import FrameExamples
from scenebench.targets import TARGETS
from scenebench.targets.contract import Target
from scenebench.targets.single import SINGLE

Weights = dict[str, np.ndarray]  # the keys are stored in saved models, and must not change
History = list[dict[str, float]]  # per epoch, the losses and validation metrics by name
Scorer = Callable[[np.ndarray], np.ndarray]  # (clips, frames, feature_dim) to (clips, classes)


class CandidateFailedError(InputError):
    """A candidate cannot be trained on this data. It is recorded as failed; the run continues."""


class DivergedError(CandidateFailedError):
    """The loss, weights or predictions are not finite."""

    def __str__(self) -> str:
        return f"diverged: {super().__str__()}"


class ProblemSize(NamedTuple):
    """The size of a training problem. It is stored as a list, so the field order is fixed."""

    clip_count: int
    frame_count: int  # the median per clip
    feature_dim: int  # per frame
    class_count: int
    is_multilabel: bool = False  # for cost estimates only


class TrainingOptions(Settings):
    """Training options that apply to every model of a study."""

    seed: int = 0
    balanced: bool = False
    precision: Literal["auto", "float32", "bf16"] = "auto"


@dataclass(frozen=True)
class TrainingTask:
    """The input of one training. It contains no test clip."""

    examples: Examples
    is_validation: np.ndarray  # (examples,) mask of validation examples, for models that validate
    groups: np.ndarray  # (examples,) recording indices
    class_count: int
    workspace: Path  # for checkpoints, from which an interrupted training resumes
    options: TrainingOptions = field(default_factory=TrainingOptions)
    target: Target = SINGLE
    epoch_fraction: float = 1  # below 1, training pauses after this fraction of its epochs
    on_progress: Callable[[float], None] = lambda fraction: None
    pretrained: Weights = field(default_factory=dict)
    log_directory: Path | None = None  # for a network's TensorBoard events
    frames: FrameExamples | None = None  # what a frame-level model trains on

    @property
    def shape(self) -> ProblemSize:
        frame_count, feature_dim = (
            int(np.median(self.examples.lengths)),
            self.examples.store.feature_dim,
        )
        is_multilabel = not self.target.is_exclusive
        return ProblemSize(
            len(self.examples), frame_count, feature_dim, self.class_count, is_multilabel
        )

    @property
    def class_weights(self) -> np.ndarray:
        """(classes,) loss weights, with a mean of 1 over the clips."""
        if not self.options.balanced:
            return np.ones(self.class_count)
        counts = self.target.encode_indicators(self.examples.labels, self.class_count).sum(axis=0)
        return counts.mean() / counts


@dataclass
class FitResult:
    """The result of `Model.fit`."""

    weights: Weights
    parameter_count: int | None = (
        None  # by default, the number of floating-point values in `weights`
    )
    multiply_adds: int | None = None  # to predict a clip of the median length
    history: History = field(default_factory=list)
    device: str = "cpu"
    precision: str = "float32"
    previous_seconds: float = 0  # of training before it was resumed


class Model(Component):
    """A model's fields are its settings. It imports heavy libraries only inside its methods."""

    supported_targets: ClassVar[tuple[str, ...]] = ("single",)  # by name
    is_network: ClassVar[bool] = False
    is_pretrained: ClassVar[bool] = False  # it starts from its feature set's pretrained weights
    is_frame_level: ClassVar[bool] = False  # its scorer gives (clips, frames, classes)

    @property
    def context_frames(self) -> int:
        """The frames on either side that a frame-level model needs to score a frame."""
        return 0

    def fit(self, task: TrainingTask) -> FitResult:
        raise NotImplementedError

    def restore(self, weights: Weights, feature_dim: int, class_count: int) -> Scorer:
        """Return the function that scores normalised clips with the `weights` from `fit`."""
        raise NotImplementedError

    def get_batch_frames(self) -> int:
        """Return the number of frames to score at once."""
        return 8192

    @unkeyed
    def describe(self) -> str:
        """Return a noun phrase for a paper's methods section."""
        raise NotImplementedError

    @unkeyed
    def describe_for_target(self, target: str) -> str:
        """As `describe`, for a model whose algorithm depends on the named target."""
        return self.describe()

    @unkeyed
    def count_tasks(self) -> int:
        """Return the number of tasks that `fit` passes to `map_in_processes`, or 1."""
        return 1

    @unkeyed
    def estimate_cost(self, shape: ProblemSize) -> Cost:
        """Estimate the cost of training on one fold, without early stopping."""
        raise NotImplementedError

    @property
    def standardises(self) -> bool:
        return True

    def fit_normaliser(self, store: FeatureStore, clips: np.ndarray) -> Normaliser:
        """Fit the input normalisation on `clips`, or return the identity if there is none."""
        if self.standardises:
            return Normaliser.from_store(store, clips)
        return Normaliser(
            np.zeros(store.feature_dim, np.float32), np.ones(store.feature_dim, np.float32)
        )

    def adapt_to_feature(self, feature: Feature) -> tuple[Self, Feature]:
        """Return this model and `feature`, each adapted to the other."""
        return self, feature

    def check_feature_dim(self, feature_dim: int) -> None:
        """Raise InputError if the model cannot take frames of `feature_dim` values."""

    def gives_probabilities(self) -> bool:
        return True

    def select_precision(self, requested: str) -> str:
        """Return the training precision, given the one that the study requests."""
        return requested

    def adapt_to_target(self, target: str) -> Self:
        """Return this model with the settings that the named target requires."""
        if {target, TARGETS[target].model_target.name}.isdisjoint(self.supported_targets):
            supported = " or ".join(TARGETS[name].description for name in self.supported_targets)
            raise InputError(
                f"{self.kind} supports only {supported}, not {TARGETS[target].description}."
                " Use another model, such as ridge or compact."
            )
        return self

    def adapt_to_halving(self) -> Self:
        """Return this model, configured to compute a validation loss after every epoch."""
        raise InputError("halving ranks by validation loss, so takes only models with `max_epochs`")
