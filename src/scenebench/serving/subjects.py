"""One prediction per subject, such as a patient, whose name is part of each file's name."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from scenebench.base.arguments import validate_argument
from scenebench.base.errors import InputError, raise_if_errors
from scenebench.data.audio import AudioError
from scenebench.data.readers.file_listing import list_audio_files
from scenebench.serving.diagnostics import emit_warning
from scenebench.serving.inputs import find_audio_files
from scenebench.serving.parallel import map_files
from scenebench.serving.prediction import PooledResult, Span

if TYPE_CHECKING:
    from scenebench.serving.classifier import Classifier


class SubjectPrediction(NamedTuple):
    """After `filenames`, the fields are those of `Prediction`."""

    subject: str
    filenames: list[str]  # the files that were pooled
    predicted: str | float
    confidence: float | None
    probabilities: dict[str, float]
    labels: list[str]
    unfamiliar: bool | None  # whether most of the audio is
    low: float | None = None
    high: float | None = None


def assign_subjects(
    audio: Sequence[Path],
    pattern: str,
    list_files: Callable[[Path], Iterable[str]] = list_audio_files,
) -> dict[Path, str]:
    """Return each audio file's subject. Raises unless `pattern` finds one in every name.

    A pattern with `/` sees the path below a directory in `audio`, or a file's path as given.
    """
    from scenebench.data.readers.options import Pattern
    from scenebench.data.readers.patterns import apply_pattern

    validate_argument("aggregate_by", pattern, Pattern, "a regular expression")
    files, empty_directories = find_audio_files(audio, list_files)
    if empty_directories:
        raise InputError(f"{empty_directories[0]} holds no audio files.")
    given = set(audio)
    names = [(path if path in given else relative).as_posix() for path, relative in files]
    subjects = dict(zip((file.path for file in files), apply_pattern(pattern, names), strict=True))
    raise_if_errors(
        f"The pattern {pattern!r} finds no subject in these names:",
        [str(path) for path, subject in subjects.items() if not subject],
        "Give a regular expression whose first group is the subject, such as '^([^_]+)_'.",
    )
    if len(subjects) > 1 and not re.compile(pattern).groups and len(set(subjects.values())) == 1:
        emit_warning(f"The pattern {pattern!r} has no group, and gives all files one subject.")
    return subjects


def predict_subjects(
    classifier: "Classifier", subjects: dict[Path, str]
) -> Iterator[SubjectPrediction | AudioError]:
    """Yield the errors of unreadable files, and then the subjects in order of name."""
    target, parameters = classifier.target, classifier.subject_parameters
    if parameters is None:
        # The clips' outputs are calibrated already.
        parameters = classifier.decision_parameters._replace(temperature=1)
        if parameters.thresholds or parameters.interval:
            emit_warning(
                "This model was saved without `aggregate_by`, so its thresholds or intervals were"
                " fitted to single clips, and their rates do not hold for subjects. Set"
                " `aggregate_by` and run the study again, which repeats no training."
            )
    for caveat in classifier.subject_caveats:
        emit_warning(caveat)
    clips, unreadable = [], set()
    for result in map_files(classifier.score_clips, list(subjects), classifier):
        if isinstance(result, AudioError):
            unreadable.add(Path(result.path))
            yield result
        else:
            clips.append(result)
    by_subject: dict[str, list[PooledResult]] = {}
    for clip in clips:
        if (path := Path(clip.span.filename)) not in unreadable:
            by_subject.setdefault(subjects[path], []).append(clip)
    for subject, members in sorted(by_subject.items()):
        outputs = np.concatenate([clip.outputs for clip in members])
        pooled = target.pool_clip_outputs(outputs, np.zeros(len(outputs), int))
        outputs, decisions = target.pool_segments([(1, pooled)], [1], "mean", parameters)
        span = Span(
            seconds=sum(clip.span.seconds for clip in members),
            unfamiliar_seconds=sum(clip.span.unfamiliar_seconds for clip in members),
        )
        prediction = PooledResult(span, outputs, decisions).build_prediction(
            target, classifier.classes, parameters, bool(classifier.ood_detector)
        )
        filenames = list(dict.fromkeys(clip.span.filename for clip in members))
        yield SubjectPrediction(
            subject,
            filenames,
            *(getattr(prediction, name) for name in SubjectPrediction._fields[2:]),
        )
