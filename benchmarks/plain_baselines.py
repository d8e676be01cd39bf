"""A bare script that extracts clip statistics and cross-validates three models, on all cores."""

import sys
from pathlib import Path

import librosa
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC


def compute_statistics(path):
    signal, rate = librosa.load(path, sr=None)
    mel = librosa.feature.melspectrogram(y=signal, sr=rate, n_fft=1024, hop_length=441, n_mels=48)
    levels = librosa.power_to_db(mel)
    cepstra = librosa.feature.mfcc(S=levels, n_mfcc=20)
    tracks = np.vstack([levels, cepstra, librosa.feature.delta(cepstra)])
    return np.r_[tracks.mean(axis=1), tracks.std(axis=1), tracks.max(axis=1)]


if __name__ == "__main__":
    table, cores = pd.read_csv(sys.argv[1]), int(sys.argv[2])
    paths = Path(sys.argv[1]).parent / table.filename
    vectors = np.stack(Parallel(cores)(delayed(compute_statistics)(path) for path in paths))
    for model in (LogisticRegression(max_iter=1000), SVC(C=10), RandomForestClassifier(300)):
        steps, folds = make_pipeline(StandardScaler(), model), PredefinedSplit(table.fold)
        print(model, cross_val_score(steps, vectors, table.label, cv=folds, n_jobs=cores).mean())
