"""The caveat for an encoder whose training data may include the scored audio."""

import re
from pathlib import PurePath

import pandas as pd

from scenebench.base.errors import format_truncated_list
from scenebench.config.study import Study
from scenebench.data.catalogue import FREESOUND_FILE_STEMS
from scenebench.features.embedding import Embedding
from scenebench.features.encoders.presets import FREESOUND_ENCODER_PATTERN


def find_pretraining_caveat(
    study: Study, filenames: pd.Series, evaluation_set: str | None
) -> str | None:
    """Return a caveat if both an encoder's training data and the scored audio come from Freesound.

    The sets are recognised by their file names, so that a copy or a subset is covered too.
    """
    exposed_systems = {
        system.name
        for system in study.systems
        for candidate in system.candidates
        for part in candidate.feature.parts
        if isinstance(encoder := part.weights_source, Embedding)
        and re.search(FREESOUND_ENCODER_PATTERN, encoder.model.lower())
    }
    if not exposed_systems:
        return None
    stems = filenames.map(lambda filename: PurePath(filename).stem)
    is_from_freesound = evaluation_set in FREESOUND_FILE_STEMS or any(
        stems.str.fullmatch(pattern).mean() > 0.5 for pattern in FREESOUND_FILE_STEMS.values()
    )
    if not is_from_freesound:
        return None
    names = [system.name for system in study.systems if exposed_systems & system.weights.keys()]
    return (
        "The scored audio comes from Freesound, as does training data of an encoder in"
        f" {format_truncated_list(names, 10)}. The encoder may have seen that audio, so those"
        " scores may be optimistic."
    )
