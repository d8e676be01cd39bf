"""Reading, validating and expanding the config."""

import re
from pathlib import Path

import pytest
import yaml
from support.helpers import GMM, create_config

from scenebench import InputError
from scenebench.base.component import import_component_class
from scenebench.base.paths import WORKFLOW_ROOT
from scenebench.config.expansion import expand_studies
from scenebench.config.file import read_config_file
from scenebench.config.schema import Config, read_config
from scenebench.features import FEATURE_KINDS
from scenebench.models import MODELS
from scenebench.targets import TARGETS
from scenebench.training import estimate_halving_cost


def make_config(**overrides):
    return create_config({"a": GMM | overrides})


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"sede": 1}, "unknown key 'sede'; did you mean 'seed'"),
        ({"rank_by": "acuracy"}, "did you mean 'accuracy'"),
        ({"size": "ful"}, "did you mean 'full'"),
        ({"run": ["patiyal"]}, "did you mean 'patiyal2016'"),
        ({"name": "../x"}, "names a file"),
        ({"columns": {"lable": "x"}}, "columns.lable: .*did you mean 'label'"),
        ({"dataset": "paper", "run": "baselines"}, "for the papers' studies"),
        ({"features": {"mfcc": {"base": "lfcc"}}}, "built-in name"),
        (make_config(gird={}), r"studies.s.systems.a.gird: .*did you mean 'grid'"),
        (make_config(model="gm"), "did you mean 'gmm'"),
        (make_config(features=["mfc"]), "did you mean 'mfcc'"),
        (make_config(params={"component": 2}), "did you mean 'components'"),
        (make_config(params={"components": 0}), "components: input should be greater"),
        (make_config(grid={"components": [1]}), "cannot also be fixed"),
        (make_config(grid={"max_frames": []}), "at least 1 item"),
        (
            make_config(
                model="cnn", params={}, grid={"loss": ["binary", "categorical"]}, search="halving"
            ),
            "cannot vary",
        ),
        (
            create_config(
                {
                    "a": GMM | {"features": ["mfcc", "lfcc"], "vote": 2},
                    "b": GMM,
                    "v": {"model": "vote", "params": {"systems": ["a", "b"]}},
                }
            ),
            "a vote itself",
        ),
        (make_config(vote=2), "2 voters, but 1 candidates"),
        (make_config(search="halving"), "only models with `max_epochs`"),
        (make_config(model="cnn", params={"pools": [8, 8]}), "leave nothing"),
        (make_config(model="sklearn.svm.SVC", params={"gama": 1}), "did you mean 'gamma'"),
        (make_config(model="os:system", params={}), "neither a scikit-learn classifier"),
        (make_config(model="absent:Net"), "Cannot import absent:Net"),
        (
            make_config(
                params={}, grid={"components": [*range(1, 999)], "max_iter": [*range(1, 99)]}
            ),
            "past the limit",
        ),
        (
            create_config({"f": {"model": "fusion", "params": {"systems": ["a", "b"]}}, "a": GMM}),
            "unknown .* system 'b'",
        ),
    ],
)
def test_invalid_config_error_names_the_cause(settings, message):
    with pytest.raises(InputError, match=message):
        expand_studies(read_config(settings))


EXPONENTIAL_ALIASES = "a0: &a0 [x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(10)
)


@pytest.mark.parametrize(
    "text, message",
    [
        ("seed: 1\nseed: 2", "'seed' is given twice"),
        ("a: [", "not valid YAML"),
        ("- a", "key: value"),
        ("a: " + "[" * 5000 + "]" * 5000, "nested past the limit"),
        ("a: &a [*a]", "nested past the limit"),
        (EXPONENTIAL_ALIASES, "past the limit"),
        ("a: !!python/object/apply:os.mkdir [ran]", "not valid YAML"),
        ("__use_yte__: true\nname: ?__import__('os').mkdir('ran')", "would run code"),
    ],
    ids=range(8),
)
def test_invalid_or_unsafe_file_is_rejected(text, message):
    Path("c.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_config_file(Path("c.yaml"))
    assert not Path("ran").exists()


def test_numeric_strings_are_converted():
    def resolve_model(model, **params):
        return (
            expand_studies(read_config(make_config(model=model, params=params)))[0]
            .systems[0]
            .candidates[0]
            .model
        )

    assert resolve_model("dnn", learning_rate="1e-3", hidden=["8"]) == resolve_model(
        "dnn", learning_rate=0.001, hidden=8
    )
    assert resolve_model("sklearn.svm.SVC", C="1e2", degree="2", kernel="poly").params == {
        "C": 100,
        "degree": 2,
        "kernel": "poly",
    }


@pytest.mark.parametrize(
    "dataset, size, expected",
    [
        ("paper", "full", ("binary_accuracy", 0.01)),
        ("demo", "full", ("accuracy", 0.1)),
        ("paper", "quick", ("accuracy", 0.1)),
    ],
)
def test_data_specific_paper_settings_apply_only_to_the_paper_data(dataset, size, expected):
    systems = expand_studies(read_config({"dataset": dataset, "size": size}))[1].systems
    assert {(c.model.monitor, c.model.momentum) for s in systems[1:] for c in s.candidates} == {
        expected
    }
    assert len(systems[-1].candidates) > 7


def test_docs_name_every_key():
    text = "".join(page.read_text() for page in (WORKFLOW_ROOT / "docs").glob("*.md"))
    schemas = [
        Config,
        *(import_component_class("scenebench.features", kind) for kind in FEATURE_KINDS),
    ]
    schemas += [import_component_class("scenebench.models", kind) for kind in MODELS]
    keys = {field.alias or key for schema in schemas for key, field in schema.model_fields.items()}
    assert sorted(key for key in keys if not re.search(f"`{key}[`:]", text)) == []


def test_conda_environment_has_the_pinned_versions():
    pins = yaml.safe_load((WORKFLOW_ROOT / "envs/environment.yaml").read_text())["dependencies"][
        -1
    ]["pip"]
    assert set(pins) <= set((WORKFLOW_ROOT / "envs/requirements.txt").read_text().split())


@pytest.mark.parametrize(
    "target, is_imbalanced, run, expected",
    [
        ("single", False, "baselines", ("accuracy", "none")),
        ("single", True, "baselines", ("balanced_accuracy", "balanced")),
        ("single", True, "patiyal2016", ("accuracy", "none")),
        ("multiple", True, "baselines", ("map", "none")),
    ],
)
def test_auto_settings_follow_the_target(target, is_imbalanced, run, expected):
    (study,) = expand_studies(read_config({"run": run}))
    study = study.adapt_to_target(TARGETS[target], is_imbalanced)
    assert (study.rank_by, study.class_weight) == expected


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"run": "patiyal2016"}, "takes one label per clip"),
        ({"run": "baselines", "rank_by": "accuracy"}, "Use map, macro_auroc, macro_f1 or auto"),
    ],
)
def test_study_that_does_not_support_the_target_is_rejected(settings, message):
    (study,) = expand_studies(read_config(settings))
    with pytest.raises(InputError, match=message):
        study.adapt_to_target(TARGETS["multiple"], False)


@pytest.mark.parametrize("point_count", [24, 84, 200])
def test_halving_a_large_grid_takes_under_a_fifth_of_its_epochs(point_count):
    assert point_count / 12 + 1 < estimate_halving_cost(point_count) < point_count / 5
