"""A validated study, with its systems expanded into candidates."""

from typing import Any, Literal

from scenebench.base.errors import InputError
from scenebench.base.settings import Settings
from scenebench.data.events import EventScales
from scenebench.features import AnyFeature
from scenebench.models import AnyModel
from scenebench.targets import TARGETS
from scenebench.targets.contract import Target
from scenebench.targets.decisions.operating_point import OperatingPoint
from scenebench.targets.single import SINGLE


class Candidate(Settings):
    name: str
    feature: AnyFeature
    model: AnyModel
    axes: dict[str, str] = {}  # its coordinates in the grid


class System(Settings):
    """A system has `candidates` to train, a `table` to import, or other systems as `members`."""

    name: str
    model: str
    vote: int = 1
    halving: bool = False
    candidates: list[Candidate] = []
    table: str | None = None
    members: dict[str, float] = {}

    @property
    def trainings(self) -> list[list[Candidate]]:
        """The candidates of each training: one each, or all in one halving search."""
        return [self.candidates] if self.halving else [[candidate] for candidate in self.candidates]

    @property
    def weights(self) -> dict[str, float]:
        """The weight of each system whose candidates it selects from."""
        return self.members or {self.name: 1.0}

    @property
    def rule(self) -> Literal["mean", "vote"]:
        return "vote" if self.vote > 1 or self.model == "vote" else "mean"

    def adapt_to_target(self, target: Target) -> "System":
        try:
            candidates = [
                candidate.model_copy(update={"model": candidate.model.adapt_to_target(target.name)})
                for candidate in self.candidates
            ]
        except InputError as error:
            raise InputError(f"The system {self.name}: {error}") from None
        return self.model_copy(update={"candidates": candidates})

    def adapt_to_frame_rate(self, frame_rate: float | None) -> "System":
        """`frame_rate` is that of frame-level models, or None without timed annotations."""
        if frame_rate is None:
            if any(candidate.model.is_frame_level for candidate in self.candidates):
                raise InputError(
                    f"The system {self.name}: {self.model} detects timed events, so it needs"
                    " `annotations`."
                )
            return self
        candidates = [
            candidate.model_copy(
                update={"feature": candidate.feature.adapt_to_frame_rate(frame_rate)}
            )
            for candidate in self.candidates
        ]
        return self.model_copy(update={"candidates": candidates})


class Paper(Settings):
    name: str = ""  # of the shipped study, and of its module in `report.papers`
    dataset: str
    target: str = SINGLE.name
    replay: str | None = None  # the system that is also trained with the paper's data leakage
    tables: list[str]
    figures: list[str]
    printed: dict[str, list[list[Any]]]


class Study(Settings):
    name: str
    title: str
    dataset: str
    systems: list[System]
    rank_by: str
    class_weight: str
    seeds: list[int]
    operating_point: OperatingPoint = OperatingPoint()
    aggregate_by: str | None = None
    paper: Paper | None = None
    event_scales: EventScales | None = None  # for timed events
    is_reduced: bool = False  # a shipped study, made smaller by `size: quick`
    long_clip_systems: list[str] = []  # those of a shipped study's `with_long_clips`

    def adapt_to_target(self, target: Target, is_imbalanced: bool) -> "Study":
        """Resolve the `auto` settings and adapt the models for data with `target`."""
        if self.paper and target.name != self.paper.target:
            expected = TARGETS[self.paper.target].description
            raise InputError(f"{self.name} takes {expected}. Try `run: baselines`.")
        if self.rank_by not in ("auto", *target.metrics):
            raise InputError(
                f"rank_by: {self.rank_by} does not apply to {target.description}. Use"
                f" {', '.join(target.metrics)} or auto."
            )
        defaults = target.get_study_defaults(is_imbalanced and not self.paper)._asdict()
        if self.operating_point.minimums and target.operating_point_metric:
            defaults["rank_by"] = target.operating_point_metric
        resolved = {key: value for key, value in defaults.items() if getattr(self, key) == "auto"}
        systems = [system.adapt_to_target(target) for system in self.systems]
        return self.model_copy(update=resolved | {"systems": systems})

    def adapt_to_duration(self, mean_seconds: float) -> "Study":
        """Drop the `long_clip_systems` that would cut a clip of `mean_seconds` into one segment."""
        systems = [
            system
            for system in self.systems
            if system.name not in self.long_clip_systems
            or system.candidates[0].feature.estimate_example_count(mean_seconds) > 1
        ]
        return self.model_copy(update={"systems": systems})

    def adapt_to_frame_rate(self, frame_rate: float | None) -> "Study":
        systems = [system.adapt_to_frame_rate(frame_rate) for system in self.systems]
        return self.model_copy(update={"systems": systems})
