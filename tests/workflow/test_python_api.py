"""`compare`, and the examples that use the Python interface."""

import shutil
import sys
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient
from sklearn.naive_bayes import GaussianNB
from support.helpers import (
    GMM,
    count_pending_jobs,
    create_config,
    read_result,
    run_in_process,
    write_clips,
    write_config,
)

import scenebench
from scenebench import models
from scenebench.base.paths import WORKFLOW_ROOT


def test_compare_takes_a_dataframe_and_shares_the_workflows_cache(capfd):
    clips = write_clips(["NA", "007", "=1+1"])
    systems = {"gmm": GMM, "bayes": {"features": ["mfcc"], "model": GaussianNB}}
    results = scenebench.compare(
        clips, audio_dir=Path("data"), studies={"s": {"systems": systems}}, seed=np.int64(0)
    )
    assert (
        set(results.predictions.label) == {"NA", "007", "=1+1"} < set(results.probabilities("gmm"))
    )
    assert results.scores.accuracy.equals(read_result("scores", results.folder).accuracy)
    assert results.report.is_file() and "<td>80.2</td>" in results._repr_html_()
    assert scenebench.results(results.folder).predictions.equals(results.predictions)
    assert "clips: 36" in capfd.readouterr().err
    write_config(create_config())
    assert not count_pending_jobs().keys() & {"screen", "extract", "train"}


def test_compare_finds_code_on_the_path_and_raises_one_kind_of_error(clips):
    Path("lib").mkdir()
    Path("lib/user_features.py").write_text("def level(signal, rate):\n    return 1 / 0\n")
    sys.path.append(str(Path("lib").resolve()))

    def make_study(**system):
        return {"studies": {"s": {"systems": {"a": GMM | system}}}}

    class Local(GaussianNB):
        pass

    for dataset, settings, message in [
        ("nowhere", {}, "no file or .* 'nowhere'"),
        ("data/meta.csv", {"sede": 1}, "did you mean 'seed'"),
        (clips.drop(columns="label"), {"audio_dir": "data"}, "label"),
        ("data/meta.csv", make_study(model=Local), "%%writefile mine.py"),
        ("data/meta.csv", make_study(model=GaussianNB()), "cannot be a GaussianNB"),
        (
            "data/meta.csv",
            make_study(features=["user_features:level"]),
            r"(?s)line 2.*ZeroDivisionError",
        ),
    ]:
        with pytest.raises(scenebench.InputError, match=message):
            scenebench.compare(dataset, **settings)
    with pytest.raises(scenebench.InputError, match="holds no study's results"):
        scenebench.results("data")


@pytest.mark.slow
def test_the_example_notebook(monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    notebook = nbformat.read(shutil.copy(WORKFLOW_ROOT / "examples/tour.ipynb", "."), 4)
    NotebookClient(notebook, timeout=900).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("jobs, about" in output.get("text", "") for output in outputs)
    assert any("95 % low" in output.get("data", {}).get("text/html", "") for output in outputs)


def test_the_docs_example_of_a_new_model_is_one_file_and_one_line(clips, monkeypatch):
    docs = (WORKFLOW_ROOT / "docs/development.md").read_text()
    Path("centroid.py").write_text(docs.partition("```python\n")[2].partition("```")[0])
    monkeypatch.setattr(models, "__path__", [*models.__path__, "."])
    models.MODELS.append("centroid")
    try:
        run_in_process(
            create_config({"a": {"features": ["summary"], "model": "centroid"}}, final=True)
        )
        assert (
            scenebench.load("results/data/s/models/a").predict("data/audio/r1x0_0.wav").predicted
            == "park"
        )
    finally:
        models.MODELS.remove("centroid")
    assert read_result("scores").accuracy[0] > 90
