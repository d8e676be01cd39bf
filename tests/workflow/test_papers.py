"""Both papers' studies, from a download to their tables."""

from pathlib import Path

import pandas as pd
import pytest
from support.helpers import count_pending_jobs, read_result, run_scenebench, write_config
from support.miniatures import build_archives, serve_archives
from support.reporting import find_latex_overflows

from scenebench.base.files import read_json
from scenebench.checks.findings import AuditResult
from scenebench.pipeline.plan.workflow_plan import WorkflowPlan
from scenebench.report.build import ReportSources, write_report
from scenebench.report.context import ReportContext
from scenebench.scoring.scores import Scores


def test_dataset_paper_on_miniatures():
    with serve_archives({name: build_archives(name) for name in ("tut2016", "tut2017")}) as (
        source,
        _,
    ):
        write_config(settings := {"dataset": "paper"} | source)
        output = run_scenebench("run", "--cores", 32).text
    assert count_pending_jobs() == {}
    for study, table_count, figure_count in (("patiyal2016", 8, 6), ("jallet2017", 2, 1)):
        directory = Path("results/paper", study)
        assert f"Report: {directory}/report.html" in output
        assert all(
            (directory / f"figures/figure{n + 1}.pdf").stat().st_size > 3000
            for n in range(figure_count)
        )
        for number in range(1, table_count + 1):
            table = read_result(f"tables/table{number}", directory)
            assert set(table.dataset) == {f"tut{study[-4:]}"} and set(table["size"]) == {"quick"}
            assert not table.filter(regex="difference|printed").shape[1]
            printed = (directory / f"tables/table{number}_printed.tex").read_text()
            assert "Not comparable" in printed and "This run" not in printed
            assert f"As printed in the paper, for TUT {study[-4:]}" in printed
        assert read_result("scores", directory).accuracy.max() > 90
        assert "LEAK" not in (directory / "scores.csv").read_text()
        assert find_latex_overflows(directory.glob("tables/*.tex")) == []
    patiyal, jallet = "results/paper/patiyal2016", "results/paper/jallet2017"
    assert read_result("tables/table6", patiyal).Value.tolist()[:3] == ["3", "128", "500"]
    replays = read_result("tables/leak_replays", patiyal)
    assert replays["Fold 4"][0] == replays["Fold 4"][1]
    assert len(read_result("predictions", jallet).query("system == 'CRNN-2'")) == 48
    assert (read_result("tables/grid", jallet)["Votes in CRNN-2"] == "yes").sum() == 7

    # The same scores, as if they were from the papers' data at full size.
    for jobs in WorkflowPlan(settings).studies:
        params, scores = jobs.report.params, Scores.load(jobs.score.output)
        directory = jobs.directory.path
        dataset_info = params.dataset_info.model_copy(update={"comparable": True})
        audit = AuditResult.load(params.audit)
        manifest = pd.DataFrame(read_json(params.audio.manifest))
        sources = ReportSources(params.audio.root, manifest, Path("excerpts.flac"))
        write_report(
            ReportContext(jobs.study, dataset_info, audit, scores, directory),
            sources,
            False,
            directory,
        )
        assert find_latex_overflows(directory.glob("tables/*.tex")) == []
    table = read_result("tables/table3", patiyal)
    assert table["Accuracy (%), printed"].tolist() == [84.2, 78.4, 63.7, 40.8, 39.0]
    assert table["Accuracy (%), difference"][0] == pytest.approx(
        table["Accuracy (%)"][0] - 84.2, abs=1e-3
    )
    assert read_result("tables/table2", jallet)["CRNN-1, printed"].tolist()[-1] == 78.9


@pytest.mark.parametrize(
    "settings, comparable",
    [
        ({"dataset": "paper", "size": "full"}, [True, True]),
        ({"dataset": "tut2016", "size": "full"}, [True, False]),
        ({"dataset": "paper"}, [False, False]),
        ({"dataset": "paper", "size": "full", "folds": 4}, [False, False]),
        ({"size": "full"}, [False, False]),
    ],
)
def test_only_a_papers_own_data_at_full_size_is_comparable(settings, comparable):
    assert [
        jobs.score.params.dataset_info.comparable for jobs in WorkflowPlan(settings).studies
    ] == comparable
