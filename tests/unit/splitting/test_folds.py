import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from scenebench.data.splits import TEST
from scenebench.splitting.folds import assign_roles
from scenebench.splitting.labels import ClipLabels
from scenebench.splitting.options import SplitOptions
from scenebench.splitting.validation import select_validation_clips
from scenebench.targets import TARGETS


def wrap_labels(labels):
    return ClipLabels(TARGETS["single"], list(map(str, range(labels.max() + 1))), labels)


def make_folds(groups, labels, fold_count, test_share, seed):
    options = SplitOptions(folds=fold_count, test_share=test_share, split_seed=seed)
    return assign_roles(groups, wrap_labels(labels), options)


@st.composite
def generate_datasets(draw, min_groups, mixed=False):
    """Return (groups, labels), with at least `min_groups` recordings of each class."""
    group_sizes = draw(
        st.lists(
            st.lists(st.integers(1, 12), min_size=min_groups, max_size=14), min_size=2, max_size=5
        )
    )
    sizes = np.concatenate(group_sizes)
    labels = np.repeat(np.repeat(range(len(group_sizes)), list(map(len, group_sizes))), sizes)
    if mixed:
        labels = np.random.default_rng(draw(st.integers(0, 99))).permutation(labels)
    return np.repeat(range(len(sizes)), sizes), labels


@given(generate_datasets(min_groups=5), st.integers(1, 5), st.integers(0, 9))
def test_folds_keep_recordings_whole_and_spread_every_class(data, fold_count, seed):
    groups, labels = data
    tested = make_folds(groups, labels, fold_count, 0.2, seed) == TEST
    assert fold_count == 1 or (tested.sum(axis=0) == 1).all()
    for test in tested:
        assert not set(groups[test]) & set(groups[~test])
        assert set(labels[test]) == set(labels[~test]) == set(labels)
    for label in set(labels):
        assert np.ptp(tested[:, labels == label].sum(axis=1)) <= np.bincount(groups).max()


@given(generate_datasets(min_groups=3, mixed=True), st.integers(2, 3))
def test_recordings_that_span_classes_stay_whole(data, fold_count):
    groups, labels = data
    if min(len(set(groups[labels == label])) for label in set(labels)) >= fold_count:
        for test in make_folds(groups, labels, fold_count, 0.2, 0) == TEST:
            assert test.any() and not set(groups[test]) & set(groups[~test])
            assert set(labels[~test]) == set(labels)


@given(st.booleans().flatmap(lambda mixed: generate_datasets(min_groups=1, mixed=mixed)))
def test_validation_moves_whole_recordings_and_leaves_every_class_training_clips(data):
    groups, labels = data
    is_validation = select_validation_clips(groups, wrap_labels(labels), np.random.default_rng(0))
    assert not set(groups[is_validation]) & set(groups[~is_validation])
    assert set(labels[~is_validation]) == set(labels)


def test_validation_takes_the_draw_closest_to_a_tenth():
    groups = np.repeat(range(5), [30, 25, 10, 20, 15])
    assert set(
        groups[select_validation_clips(groups, wrap_labels(0 * groups), np.random.default_rng(0))]
    ) == {2}


def test_a_single_split_has_the_test_share_and_depends_on_the_seed():
    groups = np.arange(200)
    first, repeated, other = (make_folds(groups, groups % 2, 1, 0.25, seed) for seed in (0, 0, 1))
    assert (first == TEST).sum() == 50
    assert (first == repeated).all() and (first != other).any()
