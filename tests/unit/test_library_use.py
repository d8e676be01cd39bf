"""Training and scoring work on arrays, without the workflow or a results directory."""

from pathlib import Path

import numpy as np
import pytest

import scenebench
from scenebench.config.study import Candidate, Study, System
from scenebench.data.splits import TEST, TRAIN, Splits
from scenebench.features.store import FeatureStore
from scenebench.features.summary import SummaryFeature
from scenebench.models.logistic import Logistic
from scenebench.scoring.results import CandidateResult
from scenebench.scoring.study import score_study
from scenebench.training import FoldTrainer, Learner


def test_training_and_scoring_from_arrays():
    rng, labels = np.random.default_rng(0), np.repeat([0, 1, 2], [40, 30, 20])
    store = FeatureStore.from_arrays(
        [rng.normal(label / 3, 1, (rng.integers(2, 9), 4)) for label in labels]
    )
    roles = np.where(np.arange(90) % 3 == np.arange(4)[:, None], TEST, TRAIN)
    splits = Splits(list("abc"), list("123"), labels, np.arange(90), roles)
    folds = [
        FoldTrainer(splits, fold).train_and_predict(Learner(Logistic(), store)) for fold in range(3)
    ]
    candidate = Candidate(name="plain", feature=SummaryFeature(), model=Logistic())
    system = System(name="mine", model="logistic", candidates=[candidate])
    study = Study(
        name="s",
        title="",
        dataset="",
        systems=[system],
        rank_by="accuracy",
        class_weight="none",
        seeds=[0],
    )
    scores = score_study(study, splits, {"mine": [CandidateResult(seeds=[folds[::-1]])]})
    correct_count = sum(
        (fold.predictions.decisions == labels[fold.predictions.clips]).sum() for fold in folds
    )
    assert 45 < correct_count < 85 and not list(Path().iterdir())
    assert scores.systems["mine"].estimates["accuracy"].value == pytest.approx(
        100 * correct_count / 90
    )

    other_splits = Splits(
        list("abc"), list("123"), labels, np.arange(90), rng.permutation(roles, axis=1)
    )
    with pytest.raises(scenebench.InputError, match="other folds"):
        score_study(study, other_splits, {"mine": [CandidateResult(seeds=[folds])]})
