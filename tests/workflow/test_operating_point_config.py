"""Invalid operating points and `aggregate_by` values stop a run while it is planned."""

import re

import pytest
from support.helpers import create_config, write_clips, write_table

from scenebench.base.errors import InputError
from scenebench.pipeline.plan.workflow_plan import WorkflowPlan

TWO_CLASSES, THREE_CLASSES = ("bus", "park"), ("bus", "park", "tram")


@pytest.mark.parametrize(
    ("labels", "settings", "message"),
    [
        (TWO_CLASSES, {"min_recall": 90}, "min_recall: give a fraction"),
        (TWO_CLASSES, {"min_recall": 0.9, "min_precision": 0.9}, "not both"),
        (TWO_CLASSES, {"min_recall": {"Bus": 0.9}}, "did you mean 'bus'"),
        (TWO_CLASSES, {"min_recall": {"bus": 0.9, "park": 0.9}}, "share one threshold"),
        (THREE_CLASSES, {"min_precision": 0.9}, "needs two classes, multiple labels"),
        (THREE_CLASSES, {"rank_by": "macro_auroc"}, "macro_auroc needs 2 classes"),
        (TWO_CLASSES, {"aggregate_by": "wards"}, "did you mean 'ward'"),
        (TWO_CLASSES, {"aggregate_by": "Ward"}, "audio/r0x0_0.wav"),
    ],
)
def test_invalid_settings_are_named(labels, settings, message):
    table = write_clips(labels, recordings=3, takes=1, seconds=0.1).assign(ward="east")
    table.loc[0, "ward"] = ""
    write_table(table)
    with pytest.raises(InputError, match=re.escape(message)):
        WorkflowPlan(create_config(**settings))
