"""A random forest on one vector per clip, stored as arrays and evaluated by NumPy."""

import math
from typing import Any, Literal

import numpy as np
from pydantic import Field

from scenebench.base.component import Cost
from scenebench.base.markers import unkeyed
from scenebench.base.parallel import map_in_processes
from scenebench.models.contract import FitResult, ProblemSize, TrainingTask, Weights
from scenebench.models.vector import VectorModel, VectorScorer
from scenebench.targets.multiple import subsample_rows

# Limits for multi-label training, whose time and size grow with the number of classes.
MAX_CLIPS, MAX_CLIPS_PER_TREE, MAX_LEAF_VALUES_PER_TREE = 16_000, 4000, 80_000
# Numeric labels never make a node pure, so larger data sets get larger leaves.
CLIPS_PER_LEAF_SAMPLE = 1000
TREES_PER_TASK = 25


class Forest(VectorModel):
    kind = "forest"
    supported_targets = ("single", "multiple", "regression")
    trees: int = Field(default=300, ge=1, le=10_000)
    max_leaves: int = Field(default=4096, ge=2)
    cuts: Literal["best", "random"] = "best"

    def fit_vectors(self, vectors: np.ndarray, task: TrainingTask) -> FitResult:
        solvers = {
            "single": self._fit_multiclass,
            "multiple": self._fit_multilabel,
            "regression": self._fit_regression,
        }
        weights = solvers[task.target.name](vectors, task)
        return FitResult(weights, len(weights["children"]))

    def _fit_multiclass(self, vectors: np.ndarray, task: TrainingTask) -> Weights:
        from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

        forest_class = RandomForestClassifier if self.cuts == "best" else ExtraTreesClassifier
        forest = forest_class(
            self.trees, max_leaf_nodes=self.max_leaves, random_state=task.options.seed
        )
        structure, node_values = _flatten_trees(_fit_trees(forest, vectors, task.examples.labels))
        # A full tree's leaves are pure whatever the sample weights, so the votes are weighted.
        node_values *= task.class_weights
        return structure | {"shares": node_values}

    def _fit_multilabel(self, vectors: np.ndarray, task: TrainingTask) -> Weights:
        """Regress on the indicators: for zeros and ones, squared error equals Gini impurity."""
        from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor

        labels, seed = task.examples.labels, task.options.seed
        rows = subsample_rows(labels, MAX_CLIPS, seed)
        bootstrap = self.cuts == "best" or len(rows) > MAX_CLIPS_PER_TREE
        forest_class = RandomForestRegressor if self.cuts == "best" else ExtraTreesRegressor
        forest = forest_class(
            self.trees,
            max_features="sqrt",
            max_leaf_nodes=max(
                2, min(self.max_leaves, MAX_LEAF_VALUES_PER_TREE // task.class_count)
            ),
            bootstrap=bootstrap,
            max_samples=min(len(rows), MAX_CLIPS_PER_TREE) if bootstrap else None,
            random_state=seed,
        )
        trees = _fit_trees(forest, vectors[rows], labels[rows].squeeze().astype(float))
        structure, node_values = _flatten_trees(trees)
        return structure | {"presence": node_values}

    def _fit_regression(self, vectors: np.ndarray, task: TrainingTask) -> Weights:
        from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor

        forest_class = RandomForestRegressor if self.cuts == "best" else ExtraTreesRegressor
        forest = forest_class(
            self.trees,
            max_features="sqrt",
            max_leaf_nodes=self.max_leaves,
            min_samples_leaf=1 + len(vectors) // CLIPS_PER_LEAF_SAMPLE,
            random_state=task.options.seed,
        )
        structure, node_values = _flatten_trees(_fit_trees(forest, vectors, task.examples.labels))
        return structure | {"values": node_values}

    def restore_vector_scorer(self, weights: Weights, class_count: int) -> VectorScorer:
        def score_vectors(vectors: np.ndarray) -> np.ndarray:
            leaves = _find_leaves(vectors, weights, self.max_leaves)
            if "values" in weights:
                return weights["values"][leaves].mean(axis=1, dtype=float)
            if "presence" in weights:
                votes = weights["presence"][leaves].sum(axis=1, dtype=float)
                return np.log(votes + 0.01) - np.log(np.maximum(self.trees - votes, 0) + 1)
            return np.log(weights["shares"][leaves].sum(axis=1, dtype=float) + 1 / class_count)

        return score_vectors

    @unkeyed
    def describe(self) -> str:
        if self.cuts == "random":
            return f"a forest of {self.trees} extremely randomised trees"
        return f"a random forest of {self.trees} trees"

    @unkeyed
    def describe_for_target(self, target: str) -> str:
        return self.describe() + self.describe_clip_limit({"multiple": MAX_CLIPS}, target)

    @unkeyed
    def count_tasks(self) -> int:
        return math.ceil(self.trees / TREES_PER_TASK)

    @unkeyed
    def estimate_cost(self, shape: ProblemSize) -> Cost:
        unit_seconds = 1.5e-8 if self.cuts == "best" else 4e-9
        clip_count = (
            min(shape.clip_count, MAX_CLIPS_PER_TREE) if shape.is_multilabel else shape.clip_count
        )
        operation_count = clip_count * shape.feature_dim**0.5 * math.log2(clip_count + 1) ** 2
        node_count = 2 * self.trees * min(self.max_leaves, clip_count // 2)
        megabytes = super().estimate_cost(shape).megabytes + 1e-6 * node_count * (
            100 + 16 * shape.class_count
        )
        return Cost(self.trees * (1e-3 + unit_seconds * operation_count), megabytes)


def _fit_trees(forest: Any, vectors: np.ndarray, labels: np.ndarray) -> list[Any]:
    """Return the trees that `forest.fit` would make, fitting blocks of them in parallel."""
    from sklearn.base import clone

    def fit_block(start: int) -> list[Any]:
        rng = np.random.RandomState(forest.random_state)
        rng.randint(np.iinfo(np.int32).max, size=start)  # the seeds of the earlier trees
        tree_count = min(TREES_PER_TASK, forest.n_estimators - start)
        block = clone(forest).set_params(n_estimators=tree_count, random_state=rng)
        return [estimator.tree_ for estimator in block.fit(vectors, labels).estimators_]

    blocks = map_in_processes(fit_block, range(0, forest.n_estimators, TREES_PER_TASK))
    return [tree for block in blocks for tree in block]


def _flatten_trees(trees: list[Any]) -> tuple[Weights, np.ndarray]:
    """Return the concatenated nodes of `trees`, and their (nodes, classes) values."""
    sizes = [tree.node_count for tree in trees]
    roots = np.cumsum(sizes) - sizes
    children = np.concatenate([np.c_[tree.children_left, tree.children_right] for tree in trees])
    is_leaf, node_indices = children[:, :1] < 0, np.arange(len(children))[:, None]
    structure = {
        "roots": roots,
        # A leaf is its own child, so that all trees can be traversed in lockstep.
        "children": np.where(is_leaf, node_indices, children + np.repeat(roots, sizes)[:, None]),
        "feature": np.concatenate([tree.feature for tree in trees]).clip(0),
        "threshold": np.concatenate([tree.threshold for tree in trees]),
    }
    node_values = [tree.value.reshape(tree.node_count, -1) for tree in trees]
    return structure, np.concatenate(node_values, dtype=np.float32)


def _find_leaves(vectors: np.ndarray, weights: Weights, max_depth: int) -> np.ndarray:
    """Return the (clips, trees) node indices of the leaves that `vectors` reach."""
    nodes = np.tile(weights["roots"], (len(vectors), 1))
    for _ in range(max_depth):
        split_values = np.take_along_axis(vectors, weights["feature"][nodes], axis=1)
        branches = (split_values > weights["threshold"][nodes]).astype(np.intp)
        parents, nodes = nodes, weights["children"][nodes, branches]
        if (nodes == parents).all():
            break
    return nodes
