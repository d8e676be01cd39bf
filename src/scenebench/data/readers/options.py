"""The config keys that control how a data set is read."""

import os
import re
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, Field

from scenebench.base import limits
from scenebench.base.settings import Settings


def _validate_pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
    return pattern


def _validate_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise ValueError(
            f"{name!r} is not a text encoding, such as cp1252, cp1251, cp932 or mac_roman"
        ) from None
    return name


Encoding = Annotated[str, AfterValidator(_validate_encoding)]
UserPath = Annotated[str, AfterValidator(os.path.expanduser)]
TargetName = Literal["single", "multiple", "regression"]
Pattern = Annotated[str, AfterValidator(_validate_pattern)]


class DatasetForm(NamedTuple):
    """How the training data was read, which decides how an evaluation set is."""

    target: TargetName = "single"
    has_events: bool = False
    has_timed_rows: bool = False


class Columns(Settings):
    filename: str | None = None
    label: str | None = None
    recording: str | None = None
    fold: str | None = None
    start: str | None = None
    end: str | None = None


class ReadingOptions(Settings):
    columns: Columns = Columns()
    audio_dir: UserPath | None = None
    encoding: Encoding | None = None
    target: TargetName | None = None
    allow_outliers: bool = False
    annotations: UserPath | None = None
    use_detector_output: bool = False
    label_pattern: Pattern | None = None
    recording_pattern: Pattern | None = None
    clip_seconds: float | None = Field(default=None, ge=0.01, le=limits.MAX_CLIP_SECONDS / 2)
