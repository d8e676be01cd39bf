"""A whole study as a plain script: `plain_study.py TABLE CORES COMPONENTS MODEL ...`."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import plain
from joblib import Parallel, delayed

FEATURES = {"gmm": "mfcc", "dnn": "mfcc", "crnn": "logmel"}


def normalise_features(features, train):
    frames = np.concatenate(features[train])
    return np.float32((features - frames.mean(0)) / frames.std(0))


def evaluate_fold(model, features, labels, train, components):

    features, classes = normalise_features(features, train), labels.max() + 1
    clips, train_labels, test = features[train], labels[train], features[~train]
    if model == "gmm":
        from plain_mixture import fit_mixture

        mixtures = [
            fit_mixture(np.concatenate(clips[train_labels == c]), components)
            for c in range(classes)
        ]
        scores = np.array(
            [[class_mixture.score(clip) for class_mixture in mixtures] for clip in test]
        )
    else:
        scores = compute_network_scores(model, clips, train_labels, test, classes)
    return model, (scores.argmax(1) == labels[~train]).mean()


def compute_network_scores(model, clips, train_labels, test, classes):
    import plain_models
    import torch

    if model == "dnn":
        layers = plain_models.build_perceptron([60, 100, 100, 100, classes])
        network = plain_models.train(
            layers,
            np.concatenate(clips),
            train_labels.repeat(clips.shape[1]),
            1024,
            sgd=True,
            max_steps=1000,
        )
        return network(torch.from_numpy(test)).log_softmax(-1).sum(1).detach().numpy()
    layers = plain_models.ConvNet("crnn", 40, classes, 64, (5, 4), 1)
    network = plain_models.train(layers, clips, train_labels, 32, max_epochs=5)
    return torch.no_grad()(network)(torch.from_numpy(test)).numpy()


if __name__ == "__main__":
    table, parallel = pd.read_csv(sys.argv[1]), Parallel(int(sys.argv[2]))
    components, models = int(sys.argv[3]), sys.argv[4:]
    paths, labels = Path(sys.argv[1]).parent / table.filename, pd.factorize(table.label)[0]
    features = {
        name: np.stack(parallel(delayed(plain.extract)(name, path) for path in paths))
        for name in {FEATURES[model] for model in models}
    }
    train_masks = [(table.fold != fold).to_numpy() for fold in table.fold.unique()]
    print(
        parallel(
            delayed(evaluate_fold)(model, features[FEATURES[model]], labels, train, components)
            for model in models
            for train in train_masks
        )
    )
