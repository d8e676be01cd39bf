"""The stored names of a saved model: a safetensors file with a JSON header.

Each name is a constant or an alias, so renaming an identifier cannot change a file. A change to
any of them needs a new FORMAT_VERSION and a migration in `base.legacy_formats`.
"""

from typing import Any

from pydantic import ConfigDict, Field

from scenebench.base.settings import Settings
from scenebench.data.audio import Channel
from scenebench.features import AnyFeature
from scenebench.models import AnyModel
from scenebench.serving.provenance import Provenance
from scenebench.targets.decisions.combination import EnsembleRule
from scenebench.targets.decisions.event_decoding import EventDecoder
from scenebench.targets.decisions.prediction_intervals import PredictionInterval

FORMAT_VERSION = 3
FIRST_VERSION_WITH_CHECKSUM = 2

# The safetensors metadata key of the header, and the header's keys.
METADATA_KEY = "scenebench"
VERSION_KEY = "format"
WRITER_KEY = "written_by"
DESCRIPTION_KEY = "description"
CHECKSUM_KEY = "checksum"
CAVEATS_KEY = "caveats"  # within the description

# Tensor keys under "<member index>/".
MEAN_KEY = "mean"
DEVIATION_KEY = "deviation"
SEEN_CLASSES_KEY = "seen"
LABEL_SCALING_KEY = "label_scaling"
TRAINING_OUTPUTS_KEY = "training_outputs"
WEIGHTS_PREFIX = "weights"
PROBE_PREFIX = "probe"

# Tensor keys at the top level.
OOD_PREFIX = "familiarity"
# Under these, "<class index>/<field of OperatingCurve>".
CURVES_PREFIX = "curves"
SUBJECT_CURVES_PREFIX = "subject_curves"


def _store_as(key: str) -> Any:
    return Field(alias=key)


class _StoredRecord(Settings):
    model_config = ConfigDict(populate_by_name=True)


class StoredFrontEnd(_StoredRecord):
    feature: AnyFeature = _store_as("feature")
    sample_rate: int = _store_as("rate")


class StoredMember(_StoredRecord):
    front_end: StoredFrontEnd = _store_as("front_end")
    front_end_prefix: str = _store_as("packed_under")  # of tensors that members can share
    model: AnyModel = _store_as("model")
    target_name: str = _store_as("target")
    weight: float = _store_as("weight")


class StoredDecisions(_StoredRecord):
    """`DecisionParameters` without its curves, which are tensors."""

    temperature: float = _store_as("temperature")
    thresholds: list[float] | None = _store_as("thresholds")
    positive_class: int | None = Field(default=None, alias="positive_class")
    interval: PredictionInterval | None = Field(default=None, alias="interval")
    decoders: list[EventDecoder] | None = Field(default=None, alias="decoders")


class StoredDescription(StoredDecisions):
    classes: list[str] = _store_as("classes")
    members: list[StoredMember] = _store_as("members")
    clip_seconds: float = _store_as("clip_seconds")
    rule: EnsembleRule = _store_as("rule")
    channel: Channel = _store_as("channel")
    subject_decisions: StoredDecisions | None = Field(default=None, alias="subject_decisions")
    provenance: Provenance = _store_as("provenance")
    caveats: list[str] = _store_as("caveats")
