"""The plan-time description of a study's data set."""

from scenebench.base.settings import Settings
from scenebench.data.audio import Channel


class DatasetInfo(Settings):
    """The field names are keys of `data` in run.json."""

    name: str
    synthetic: bool
    fingerprint: str  # a hash of the audio, labels and folds
    size: str  # the config value: quick or full
    rate: int  # the sample rate, in Hz
    channel: Channel
    comparable: bool  # whether this is a paper's study, on that paper's data, at full size
    evaluated_on: str | None  # the name of the evaluation set
    notes: list[str]  # the readers' notes
