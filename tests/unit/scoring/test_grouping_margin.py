"""Intervals where the groups were only inferred."""

import numpy as np
import pytest
from intervals import MultiLabelScenario, SingleLabelScenario
from support.simulation import sample_multilabel, sample_single_label
from support.timed_events import create_truth

from scenebench.config.study import Study, System
from scenebench.data.events import WindowArrays, merge_windows
from scenebench.data.splits import TEST, TRAIN, Splits
from scenebench.scoring.detection import score_detections
from scenebench.scoring.ground_truth import GroundTruth
from scenebench.scoring.results import OutOfFoldIndex
from scenebench.scoring.scores import Scores
from scenebench.scoring.study import score_study


def score_systems(truth: GroundTruth, outputs_by_system, margin) -> tuple[Splits, Scores]:
    """Return the splits, and the scores of a study with two folds."""
    target, folds = truth.target, np.arange(3)[:, None]
    roles = np.where(truth.groups % 2 == folds, TEST, TRAIN)
    splits = Splits(list("abc"), list("12"), truth.labels, truth.groups, roles, target.name)
    out_of_fold, results = OutOfFoldIndex(splits), {}
    for index, outputs in enumerate(outputs_by_system):
        outputs = outputs[out_of_fold.clips]
        results[str(index)] = [
            out_of_fold.build_result("", target.make_decisions(outputs), outputs)
        ]
    study = Study(
        name="study",
        title="study",
        dataset="simulated",
        systems=[System(name=name, model="imported") for name in results],
        rank_by=target.primary_metric,
        class_weight="none",
        seeds=[0],
    )
    return splits, score_study(study, splits, results, margin)


def sample_outputs(target_name):
    if target_name == "multiple":
        return sample_multilabel(MultiLabelScenario(), 30, [0, -1])
    truth, systems = sample_single_label(SingleLabelScenario(), 30, [0, -1])
    return truth, [system.probabilities[0] for system in systems]


@pytest.mark.parametrize("target_name", ["single", "multiple"])
def test_margin_moves_only_the_worse_end_of_absolute_scores(target_name):
    truth, outputs = sample_outputs(target_name)
    plain, widened = (score_systems(truth, outputs, margin)[1] for margin in (0, 0.2))
    assert widened.comparisons == plain.comparisons
    pairs = [(plain.overall, widened.overall)]
    pairs += [(plain.systems[name].estimates, widened.systems[name].estimates) for name in "01"]
    for before, after in pairs:
        assert list(after) == list(before) and len(after) >= 3
        for name, estimate in before.items():
            if name == "log_loss":
                expected = estimate._replace(high=estimate.high + 0.4)
            else:
                expected = estimate._replace(low=0.8 * estimate.low)
            assert after[name] == pytest.approx(expected), name


@pytest.mark.parametrize("target_name", ["single", "multiple"])
def test_lead_over_chance_within_the_margin_is_not_significant(target_name):
    truth, outputs = sample_outputs(target_name)
    verdicts = [score_systems(truth, outputs, margin)[1].beats_chance for margin in (0, 0.1, 0.9)]
    assert verdicts == [True, True, False]


def test_margin_applies_to_detections():
    truth, outputs = sample_outputs("multiple")
    starts = 6.0 * (np.arange(len(truth.groups)) % 30)
    windows, (rows, labels) = (
        WindowArrays(truth.groups, starts, starts + 3),
        np.nonzero(truth.labels),
    )
    events = np.c_[truth.groups[rows], labels, starts[rows], starts[rows] + 1]
    event_truth = create_truth(windows, events, truth.class_count).event_truth
    detected = merge_windows(windows, outputs[0], outputs[0] > 0.5)
    plain, widened = (
        score_detections(event_truth, [detected], [], None, margin).overall for margin in (0, 0.2)
    )
    assert widened.recall == pytest.approx(plain.recall._replace(low=0.8 * plain.recall.low))
    assert widened.precision.low == pytest.approx(0.8 * plain.precision.low)
    rate = plain.false_alarms_per_hour
    assert widened.false_alarms_per_hour == pytest.approx(rate._replace(high=rate.high / 0.8))
