import pandas as pd
import pytest

from scenebench.config.expansion import expand_studies
from scenebench.config.schema import read_config
from scenebench.report.pretraining import find_pretraining_caveat

ESC_NAMES = ["audio/1-100032-A-0.wav", "audio/5-9032-B.ogg"]
URBANSOUND_NAMES = ["fold5/100032-3-0-0.wav", "fold1/7061-6-0-12.wav"]
OTHER_NAMES = ["Actor_01/03-01-01-01-01-01-01.wav", "2024-5-12-3.wav"]


@pytest.mark.parametrize(
    ("encoder", "filenames", "evaluation_set", "has_caveat"),
    [
        ("clap", ESC_NAMES, None, True),
        ("laion/larger_clap_general", URBANSOUND_NAMES, None, True),
        ("clap", OTHER_NAMES, "esc50", True),
        ("clap", OTHER_NAMES, "tut2016-eval", False),
        ("whisper-tiny", ESC_NAMES, None, False),
    ],
)
def test_the_caveat_needs_freesound_on_both_sides(encoder, filenames, evaluation_set, has_caveat):
    (study,) = expand_studies(read_config({"run": "modern", "encoder": encoder}))
    caveat = find_pretraining_caveat(study, pd.Series(filenames), evaluation_set)
    assert bool(caveat) == has_caveat
    if caveat:
        assert all(name in caveat for name in ("embedding", "joined", "fusion"))
        assert "ridge" not in caveat
