"""A scored study: the input of its result files and its report."""

from typing import NamedTuple

from scenebench.base.arrays import Array, SerializableRecord
from scenebench.base.machine import Machine
from scenebench.config.study import Candidate
from scenebench.data.events import EventArrays
from scenebench.models.contract import History, ProblemSize
from scenebench.scoring.detection import DetectionSummary
from scenebench.scoring.operating_rates import ClassRates
from scenebench.scoring.selection import Difference, Estimate
from scenebench.targets.predictions import Predictions


class Footprint(NamedTuple):
    """The size of one model, and its time over all folds for one seed. None means unknown."""

    parameters: int | None = None
    multiply_adds: int | None = None
    train_seconds: float | None = None
    predict_seconds: float | None = None


class SeedSpread(NamedTuple):
    """The variation of the target's primary metric over the seeds."""

    seed_sd: float
    seed_min: float
    seed_max: float


class CandidateScore(SerializableRecord):
    name: str
    candidate: Candidate | None  # None for a halving search, or for imported predictions
    failure: str | None = None
    metrics: dict[str, float] = {}
    mean_recall: float | None = None
    spread: SeedSpread | None = None
    footprint: Footprint = Footprint()
    halving_winners: list[str] = []  # the candidate that a halving search selected in each fold
    histories: list[History] = []  # per fold, for the first seed
    shape: ProblemSize | None = None


class SystemScore(SerializableRecord):
    name: str
    winner: str  # the name of the selected candidate or ensemble
    selected_indices: list[int]  # indices into each member's own candidates, best first
    estimates: dict[str, Estimate]
    mean_recall: float | None
    spread: SeedSpread | None
    footprint: Footprint
    decisions: Array  # (seeds, rows, ...), encoded as the target encodes labels
    probabilities: Array | None  # (seeds, rows, classes), on the saved model's scale
    class_rates: list[ClassRates] = []  # where the target has operating points
    events: list[EventArrays] | None = None  # each seed's detections


class SubjectScore(SerializableRecord):
    """A system's scores with one prediction per value of `aggregate_by`."""

    estimates: dict[str, Estimate]
    decisions: Array  # (seeds, subjects, ...)
    class_rates: list[ClassRates]


class SystemComparison(NamedTuple):
    first: str
    second: str
    difference: Difference

    @property
    def is_significant(self) -> bool:
        return self.difference.low is not None and self.difference.low > 0


class EvaluationScore(SerializableRecord):
    estimates: dict[str, Estimate]  # empty without labels
    chance: dict[str, float] = {}  # by metric
    predictions: Predictions | None = None  # for clips
    detections: DetectionSummary | None = None  # for timed events


class Hardware(NamedTuple):
    machine: Machine
    device: str
    precisions: list[str]
    training_count: int


class Scores(SerializableRecord):
    candidates: dict[str, list[CandidateScore]]  # by system
    systems: dict[str, SystemScore]  # best first, without those that failed
    best: str | None  # the best as selected
    overall: dict[str, Estimate]  # its scores, corrected over all candidates of all systems
    comparisons: list[SystemComparison]
    chance: dict[str, float]  # by metric, the best score that ignores the audio
    beats_chance: bool  # whether the best system does so significantly
    group_count: int  # the number of groups that were tested
    grouping_margin: float = 0  # the allowance for unknown groups in the intervals
    hardware: list[Hardware]
    detections: dict[str, DetectionSummary] = {}  # by system, for annotated events
    by_subject: dict[str, SubjectScore] = {}  # by system, with `aggregate_by`
    replays: dict[str, list[float] | None] = {}  # the mean recall in each fold
    evaluations: dict[str, EvaluationScore | None] = {}
