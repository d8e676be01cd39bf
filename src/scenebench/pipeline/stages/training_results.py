"""Loading the outputs of `train` jobs for scoring."""

from scenebench.pipeline.cache.artifacts import get_unavailable_reason
from scenebench.pipeline.stages.candidates import FoldResults
from scenebench.scoring.results import CandidateResult
from scenebench.training import FoldResult

PathsBySeed = list[list[str]]  # one candidate's outputs: for each seed, those of all folds


def list_paths(results: list[PathsBySeed]) -> list[str]:
    return [path for by_seed in results for paths in by_seed for path in paths]


def load_candidate_result(by_seed: PathsBySeed) -> CandidateResult:
    if reason := get_unavailable_reason(list_paths([by_seed])):
        return CandidateResult(seeds=[[FoldResult(failure=reason)]])
    return CandidateResult(
        seeds=[
            [fold for path in paths for fold in FoldResults.load(path).folds] for paths in by_seed
        ]
    )
