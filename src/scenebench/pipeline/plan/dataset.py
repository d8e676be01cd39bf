"""What planning knows about a data set before any of it is downloaded or decoded."""

from dataclasses import dataclass, field

from scenebench.data.readers.options import DatasetForm
from scenebench.pipeline.cache.results_directory import AudioIdentity
from scenebench.pipeline.job import Job
from scenebench.pipeline.stages.annotation_source import AnnotationSource
from scenebench.pipeline.stages.audio_source import AudioSource
from scenebench.targets.contract import Target
from scenebench.targets.single import SINGLE


@dataclass(frozen=True)
class DatasetPlan:
    audio: AudioSource
    identity: AudioIdentity
    label_key: str  # covers all that labels and folds can depend on
    audio_key: str  # covers every clip's audio, however the clips are sharded
    shard_keys: list[str]  # each covers one shard's clips
    has_audio: bool
    fold_count: int  # the audit may make another number
    sample_rate: int
    clip_count: int
    class_count: int
    mean_seconds: float
    max_seconds: float
    notes: list[str] = field(default_factory=list)
    target: Target = SINGLE
    clip_seconds: float | None = None  # the length to which files are cut
    annotations: AnnotationSource | None = None
    form: DatasetForm = field(default_factory=DatasetForm)
    max_clips_per_file: int = 1
    unlabelled_count: int = 0
    is_imbalanced: bool = False
    common_rate: int | None = None  # resampling to it hides sample rates that predict the class
    fetch_job: Job | None = None  # writes the manifest of the demo or a download
    catalogue_name: str | None = None
    is_official: bool = False  # a complete named set with its published folds

    @property
    def events_path(self) -> str | None:
        return self.annotations.events if self.annotations else None

    @property
    def manifest_inputs(self) -> list[str]:
        """A local data set's manifest is named by its content, and is no job's output."""
        return self.fetch_job.outputs if self.fetch_job else []
