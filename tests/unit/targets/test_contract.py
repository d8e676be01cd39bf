"""The `Target` contract, for every target with classes."""

import re

import numpy as np
import pytest

from scenebench.base.paths import WORKFLOW_ROOT
from scenebench.targets import TARGETS
from scenebench.targets.contract import Target
from scenebench.targets.decisions.parameters import DecisionParameters
from scenebench.targets.encoding import EncodedLabels
from scenebench.targets.multiple import MULTIPLE
from scenebench.targets.single import SINGLE

CLASSES = ["crow", "owl", "wren"]
CELLS = {
    "single": ["owl", "crow", "wren", "owl"],
    "multiple": ["owl", "crow\nowl", "", "owl\nwren"],
}
INDICATORS = {
    "single": [[0, 1, 0], [1, 0, 0], [0, 0, 1], [0, 1, 0]],
    "multiple": [[0, 1, 0], [1, 1, 0], [0, 0, 0], [0, 1, 1]],
}
for_each_target = pytest.mark.parametrize("target", [TARGETS[name] for name in CELLS], ids=CELLS)


@for_each_target
def test_labels_round_trip_through_result_text(target: Target):
    classes, labels = target.parse_labels(CELLS[target.name])
    assert classes == CLASSES
    cells = [target.convert_text_to_cell(text) for text in target.format_labels(labels, classes)]
    assert cells == CELLS[target.name]
    assert target.match_labels(target.encode_labels(cells, classes), labels).all()
    assert target.match_labels(labels[1], labels).tolist() == [False, True, False, False]


@for_each_target
def test_class_queries_agree_with_the_indicators(target: Target):
    _, labels = target.parse_labels(CELLS[target.name])
    expected, mask = np.array(INDICATORS[target.name], bool), np.array([True, False, True])
    np.testing.assert_array_equal(target.encode_indicators(labels, 3), expected)
    np.testing.assert_array_equal(target.mark_class(labels, 1), expected[:, 1])
    np.testing.assert_array_equal(target.count_classes(labels, 3), expected.sum(axis=0))
    np.testing.assert_array_equal(target.mark_clips_with(labels, mask), expected[:, mask].any(1))
    assert {*zip(*target.list_positives(labels), strict=True)} == {
        *map(tuple, np.argwhere(expected))
    }
    counts = target.count_strata_per_group(np.array([0, 0, 1, 1]), labels).toarray()
    np.testing.assert_array_equal(counts[:, :3], expected.reshape(2, 2, 3).sum(axis=1))
    rows = expected[:, mask].any(axis=1)
    subset = target.encode_indicators(target.select_classes(labels[rows], mask), 2)
    np.testing.assert_array_equal(subset, expected[rows][:, mask])


@for_each_target
def test_numpy_and_torch_outputs_agree(target: Target):
    import torch

    logits = np.random.default_rng(0).standard_normal((5, 3), np.float32)
    actual = target.activate_tensor(torch.from_numpy(logits))
    np.testing.assert_allclose(actual, target.compute_outputs(logits), rtol=1e-5)


@for_each_target
def test_review_suggests_the_confident_output(target: Target):
    classes, labels = target.parse_labels(CELLS[target.name])
    outputs = np.where(target.encode_indicators(labels, 3), 0.8, 0.1)
    outputs[0] = 0.1, 0.3, 0.9
    suggestions = target.suggest_labels(labels, outputs)
    is_doubtful = suggestions.suggested_probability > suggestions.label_probability
    assert is_doubtful.tolist() == [True, False, False, False]
    assert "wren" in target.format_labels(suggestions.suggested, classes)[0]


def test_single_label_segments_are_averaged_by_duration():
    segments = iter([(3.0, np.array([[0.6, 0.4]])), (1.0, np.array([[0.4, 0.6]]))])
    outputs, decisions = SINGLE.pool_segments(segments, [1], "mean", DecisionParameters())
    np.testing.assert_allclose(outputs, [[0.55, 0.45]], rtol=1e-6)
    assert decisions.tolist() == [0]


def test_multilabel_segments_take_the_maximum_of_the_members_mean():
    segments = iter(
        [(3.0, np.array([[0.9, 0], [0.1, 0.4]])), (1.0, np.array([[0, 0.3], [1, 0.3]]))]
    )
    parameters = DecisionParameters(thresholds=[0.8, 0.2])
    outputs, decisions = MULTIPLE.pool_segments(segments, [3, 1], "mean", parameters)
    np.testing.assert_allclose(outputs, [[0.7, 0.3]], rtol=1e-6)
    assert decisions.tolist() == [[False, True]]


def test_multilabel_strata_follow_the_rarest_class():
    encoded = MULTIPLE.parse_labels(["owl", "crow\nowl", "", "crow", "owl"])
    assert MULTIPLE.assign_strata(encoded.labels).tolist() == [1, 0, 2, 0, 1]
    remaining = MULTIPLE.drop_unscored_classes(encoded, np.array([False, True]))
    assert isinstance(remaining, EncodedLabels)
    assert (remaining.classes, remaining.labels.shape) == (["owl"], (5, 1))


def test_no_caller_infers_or_compares_the_target():
    pattern = re.compile(r"\bis (not )?(MULTIPLE|SINGLE)\b|(labels|decisions|truth)\.ndim")
    matches = [
        f"{path.relative_to(WORKFLOW_ROOT)}: {line.strip()}"
        for path in (WORKFLOW_ROOT / "src/scenebench").rglob("*.py")
        for line in path.read_text().splitlines()
        if pattern.search(line)
    ]
    assert matches == []
