"""The config's schema."""

import os
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from scenebench.base.errors import raise_if_errors
from scenebench.base.paths import WORKFLOW_ROOT
from scenebench.base.settings import OneOrMany, Settings, validate_settings
from scenebench.config.file import check_size, read_config_file
from scenebench.data.readers.options import ReadingOptions, UserPath
from scenebench.splitting.options import SplitOptions
from scenebench.targets import TARGETS
from scenebench.targets.decisions.operating_point import OperatingPoint


def _validate_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.+-]{0,63}", name):
        raise ValueError(f"{name!r} names a file, so use up to 64 letters, digits and . _ + -")
    return name


def _split_commas(names: Any) -> Any:
    return [name.strip() for name in names.split(",")] if isinstance(names, str) else names


Name = Annotated[str, AfterValidator(_validate_name)]
Names = Annotated[list[str], BeforeValidator(_split_commas)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Variants = dict[Name, dict[str, Any]]
KEY_REQUIREMENTS = [
    ("evaluation_annotations", "evaluation"),
    ("evaluation_annotations", "annotations"),
    ("onset_tolerance", "annotations"),
    ("offset_tolerance", "annotations"),
    ("segment_seconds", "annotations"),
    ("frame_rate", "annotations"),
]
METRIC_NAMES = list({name: None for target in TARGETS.values() for name in target.metrics})
if TYPE_CHECKING:
    RankBy = str
else:
    RankBy = Literal["auto", *METRIC_NAMES]


class SystemConfig(Settings):
    model: str
    features: Names = []
    params: dict[str, Any] = {}
    grid: dict[str, Annotated[OneOrMany[Any], Field(min_length=1)]] = {}
    points: list[dict[str, Any]] = []
    vote: int = Field(default=1, ge=1)
    search: Literal["grid", "halving"] = "grid"


class StudyConfig(Settings):
    systems: dict[Name, SystemConfig] = Field(min_length=1)
    features: Variants = {}
    title: str | None = None
    paper: Literal["patiyal2016", "jallet2017"] | None = None  # adds its tables and figures
    rank_by: RankBy | None = None
    seeds: Annotated[OneOrMany[Seed], Field(min_length=1)] | None = None


class Config(ReadingOptions, SplitOptions, OperatingPoint):
    """Keys without a default here take it from config.yaml."""

    dataset: UserPath
    run: Annotated[Names, Field(min_length=1)] | None
    size: Literal["quick", "full"]
    name: Name | None
    seed: Seed
    final: bool
    sample_rate: int | None = Field(ge=1000, le=768_000)
    evaluation: UserPath | None
    features: Variants
    studies: dict[Name, StudyConfig]

    evaluation_annotations: UserPath | None = None
    onset_tolerance: float | None = Field(default=None, ge=0.001)
    offset_tolerance: float | None = Field(default=None, ge=0, le=1)
    segment_seconds: float | None = Field(default=None, ge=0.001)
    frame_rate: float | None = Field(default=None, ge=1, le=1000)

    channel: Literal["mix"] | Annotated[int, Field(ge=1)] = "mix"
    data_dir: UserPath = Field(
        default_factory=lambda: os.environ.get("SCENEBENCH_DATA", "~/.cache/scenebench")
    )
    mirror: str | None = None
    checksums: UserPath | None = None

    seeds: Annotated[OneOrMany[Seed], Field(min_length=1)] | None = None
    rank_by: RankBy = "auto"
    aggregate_by: str | None = Field(default=None, min_length=1)
    class_weight: Literal["auto", "none", "balanced"] = "auto"
    encoder: Annotated[OneOrMany[UserPath], Field(min_length=1)] | None = None
    threads: int = Field(default=1, ge=1, le=256)
    precision: Literal["auto", "float32", "bf16"] = "auto"
    gpu: Literal["auto"] | bool = "auto"
    embed_audio: bool = False


def read_config(overrides: Mapping[str, Any]) -> Config:
    """Validate the defaults with `overrides` applied. A null value keeps the default."""
    check_size(overrides)
    non_null = {key: value for key, value in overrides.items() if value is not None}
    config = validate_settings(Config, read_config_file(WORKFLOW_ROOT / "config.yaml") | non_null)
    raise_if_errors(
        "The config is not valid:",
        [
            f"{key}: it needs the key `{required}`"
            for key, required in KEY_REQUIREMENTS
            if getattr(config, key) is not None and not getattr(config, required)
        ],
    )
    return config
