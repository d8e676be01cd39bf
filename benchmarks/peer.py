"""scenebench beside autrainer, from audio to results: log-mel, then a CNN sweep over all folds.

Usage: peer.py PATH_TO_AUTRAINER TABLE, with a table of 5 s clips at 44.1 kHz that has folds.
"""

import contextlib
import os
import sys
import tempfile
from pathlib import Path

import pandas as pd
import yaml
from measure import create_project, measure_command, measure_scenebench

WIDTHS, EPOCHS = [16, 32], 8
NETWORK = """
from autrainer.models import AbstractModel
from torch import nn

class Cnn(AbstractModel):
    def __init__(self, output_dim, width):
        super().__init__(output_dim)
        self.width, self.blocks = width, nn.Sequential()
        for inputs, pool in ((1, 5), (width, 4)):
            self.blocks.extend([nn.Conv2d(inputs, width, 5, padding=2), nn.BatchNorm2d(width)])
            self.blocks.extend([nn.ReLU(), nn.Dropout(0.25), nn.MaxPool2d((1, pool))])
        self.dense = nn.Sequential(nn.Linear(2 * width, width), nn.ReLU(), nn.Dropout(0.25))
        self.output = nn.Linear(width, output_dim)

    def embeddings(self, features):
        return self.dense(self.blocks(features).permute(0, 2, 1, 3).flatten(2)).amax(1)

    def forward(self, features):
        return self.output(self.embeddings(features))
"""


def write_hydra_config(name, **values):
    Path("conf", name).parent.mkdir(parents=True, exist_ok=True)
    Path("conf", f"{name}.yaml").write_text(yaml.safe_dump(values, sort_keys=False))


def prepare_autrainer(table):
    clips, datasets = pd.read_csv(table), []
    Path("network.py").write_text(NETWORK)
    Path("features").mkdir()
    for fold in sorted(clips.fold.unique()):
        datasets.append(directory := f"fold{fold}")
        Path(directory).mkdir()
        Path(directory, "default").symlink_to(table.parent)
        training_rows = clips[clips.fold != fold]
        validation_rows = training_rows.groupby("label").sample(frac=0.1, random_state=0)
        for name, rows in {
            "train": training_rows.drop(validation_rows.index),
            "dev": validation_rows,
            "test": clips[clips.fold == fold],
        }.items():
            rows.to_csv(f"{directory}/{name}.csv")
        write_hydra_config(
            f"dataset/{directory}",
            id=directory,
            _target_="autrainer.datasets.BaseClassificationDataset",
            path=directory,
            features_path="features",  # shared, so that the folds extract each clip once
            features_subdir="logmel",
            index_column="filename",
            target_column="label",
            file_type="npy",
            file_handler="autrainer.datasets.utils.NumpyFileHandler",
            criterion="autrainer.criterions.CrossEntropyLoss",
            metrics=["autrainer.metrics.Accuracy"],
            tracking_metric="autrainer.metrics.Accuracy",
            transform={
                "type": "grayscale",
                "base": [{"autrainer.transforms.RandomCrop": {"size": 251, "axis": -2}}],
            },
        )
    mel = {"sample_rate": 44100, "window_size": 2048, "hop_size": 882, "mel_bins": 40}
    mel |= {"fmin": 0, "fmax": 22050, "ref": 1.0, "amin": 1e-10, "top_db": None}
    handler = {"autrainer.datasets.utils.AudioFileHandler": {"target_sample_rate": 44100}}
    write_hydra_config(
        "preprocessing/logmel",
        file_handler=handler,
        pipeline=[{"autrainer.transforms.PannMel": mel}],
    )
    for width in WIDTHS:
        write_hydra_config(
            f"model/cnn{width}",
            id=f"cnn{width}",
            _target_="network.Cnn",
            width=width,
            transform={"type": "grayscale"},
        )
    sweep = {"+seed": 1, "+batch_size": 32, "+learning_rate": 0.001, "optimizer": "Adam"}
    sweep |= {"dataset": ",".join(datasets), "model": ",".join(f"cnn{w}" for w in WIDTHS)}
    options = {
        "results_dir": "results",
        "experiment_id": "b",
        "iterations": EPOCHS,
        "device": "cpu",
        "progress_bar": False,
    }
    write_hydra_config(
        "config",
        defaults=["_autrainer_", "_self_"],
        **options,
        hydra={"sweeper": {"params": sweep}},
    )


if __name__ == "__main__":
    autrainer, table = (Path(os.path.abspath(argument)) for argument in sys.argv[1:])
    with tempfile.TemporaryDirectory() as temp_directory, contextlib.chdir(temp_directory):
        prepare_autrainer(table)
        stages = {"preprocess": [], "train": [], "postprocess": ["results", "b"]}
        autrainer_runs = [
            measure_command(autrainer, stage, *arguments, env={"PYTHONPATH": temp_directory})
            for stage, arguments in stages.items()
        ]
        params = {"pools": [5, 4], "depth": 1, "max_epochs": EPOCHS, "loss": "categorical"}
        directory = create_project(
            table,
            {
                "cnn": {
                    "features": ["logmel"],
                    "model": "cnn",
                    "params": params,
                    "grid": {"width": WIDTHS},
                }
            },
        )
        scenebench_runs = [
            measure_scenebench("run", *arguments, cwd=directory)
            for arguments in (["--until", "extract"], [])
        ]
    print("autrainer:", *map("{}: {}".format, stages, autrainer_runs), sep="\n  ")
    print(
        f"scenebench:\n  audit and extraction: {scenebench_runs[0]}"
        f"\n  the rest: {scenebench_runs[1]}"
    )
    totals = [sum(run.seconds for run in runs) for runs in (autrainer_runs, scenebench_runs)]
    print(f"{totals[0] / totals[1]:.1f}x")
