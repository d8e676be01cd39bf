"""The five systems of `baselines` as a plain script on all cores, without audit or report."""

import sys
from pathlib import Path

import librosa
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from plain_texture import compute_levels, compute_texture_groups
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC


def extract_groups(path):
    return compute_texture_groups(compute_levels(*librosa.load(path, sr=None)))


if __name__ == "__main__":
    table, cores = pd.read_csv(sys.argv[1]), int(sys.argv[2])
    paths = Path(sys.argv[1]).parent / table.filename
    clips = Parallel(cores)(delayed(extract_groups)(path) for path in paths)
    vectors, labels = np.stack([np.concatenate(g) for g in clips]), pd.factorize(table.label)[0]
    widths = np.array([len(group) for group in clips[0]])
    weights = np.repeat(np.sqrt(widths.mean() / widths), widths)

    def predict_folds(model, targets, method="predict_proba"):
        steps = make_pipeline(StandardScaler(), FunctionTransformer(lambda x: x * weights), model)
        folds = PredefinedSplit(table.fold)
        return cross_val_predict(steps, vectors, targets, cv=folds, n_jobs=cores, method=method)

    ridge = KernelRidge(alpha=0.03, kernel="rbf", gamma=0.3 / len(weights))
    outputs = {
        "logistic": predict_folds(LogisticRegression(max_iter=1000), labels),
        "svm": predict_folds(CalibratedClassifierCV(SVC(C=10), cv=3, ensemble=False), labels),
        "forest": predict_folds(ExtraTreesClassifier(300), labels),
        "ridge": predict_folds(ridge, np.eye(labels.max() + 1)[labels], "predict"),
    }
    outputs["fusion"] = sum(outputs.values())
    for name, scores in outputs.items():
        print(name, np.mean(scores.argmax(axis=1) == labels))
