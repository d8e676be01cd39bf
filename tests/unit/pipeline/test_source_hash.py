"""What a code key covers, and which of Snakemake's names the workflow uses."""

import re
from importlib.util import find_spec
from pathlib import Path

import pytest

from scenebench.base.paths import PACKAGE_DIRECTORY, WORKFLOW_ROOT
from scenebench.checks import spectrum
from scenebench.pipeline.cache import source_hash
from scenebench.pipeline.stages import STAGE_NAMES, audit, load_stage, screen, train
from scenebench.splitting import folds

SOURCE = '''"""Module."""
from scenebench.base.markers import unkeyed
from scenebench.report import words


def describe(x):
    """Docstring."""
    if x < 0:  # comment
        raise ValueError("negative value")
    return x * 2 if x != "two words" else 0


@unkeyed
def estimate(x):
    return words.f(x * 3)
'''


def analyze(text):
    Path("sample.py").write_text(text)
    return source_hash.analyze_source("sample.py")


@pytest.mark.parametrize(
    "old, new, is_keyed",
    [
        ("Docstring.", "Other.", False),
        ("# comment", "# other", False),
        ("negative value", "bad", False),
        ("x * 3", "x * 4", False),
        ("x * 2", "x * 5", True),
        ("two words", "other words", True),
        ("x < 0", "x < 1", True),
        ("@unkeyed\n", "", True),
    ],
)
def test_only_explicit_markers_leave_code_out_of_a_key(monkeypatch, old, new, is_keyed):
    monkeypatch.setattr(source_hash.imports, "is_user_code", lambda path: False)
    before, after = analyze(SOURCE), analyze(SOURCE.replace(old, new))
    assert (before.numerical_hash != after.numerical_hash) == is_keyed
    assert "scenebench.report.words" in {*before.all_imports} - {*before.numerical_imports}


def test_the_users_messages_are_keyed():
    edited = SOURCE.replace("negative value", "bad")
    assert analyze(SOURCE).numerical_hash != analyze(edited).numerical_hash


def test_the_hash_is_the_same_in_every_python_version():
    source = 'def f(x, *, y=None):\n    """Doc."""\n    return f"{x[\'a\']!r:>{y}}"\n'
    assert analyze(source).full_hash == "b9319470c74cdc1e"


def test_the_code_that_decides_folds_is_in_the_split_key_and_not_in_the_training_code():
    hasher = source_hash.SourceHasher()
    split_files = hasher.hash_modules([audit.__name__, screen.__name__]).files
    training_files = hasher.hash_modules([train.__name__]).files
    for module in (spectrum, folds):
        assert module.__file__ in split_files and module.__file__ not in training_files
    assert not [
        path for path in training_files if Path(path).is_relative_to(PACKAGE_DIRECTORY / "report")
    ]


def test_every_unkeyed_module_exists():
    names = [*source_hash.UNKEYED_MODULES, *source_hash.UNKEYED_PACKAGES]
    assert [name for name in names if not find_spec(name)] == []


@pytest.mark.parametrize("name", STAGE_NAMES)
def test_each_stage_has_a_rule_with_its_outputs(name):
    rules = "".join(path.read_text() for path in (WORKFLOW_ROOT / "workflow/rules").glob("*.smk"))
    stage = load_stage(name)
    assert stage.name == name and (f"rule {name}:" in rules or f'f"{name}_' in rules)
    assert all(f'"results/cache/{name}/{pattern}"' in rules for pattern in stage.outputs)


def test_undocumented_snakemake_names_are_in_one_file():
    documented = {"current_basedir", "is_main_process", "overwrite_configfiles"}
    for path in [WORKFLOW_ROOT / "Snakefile", *(WORKFLOW_ROOT / "workflow/rules").glob("*.smk")]:
        names = set(re.findall(r"\bworkflow\.(\w+)", path.read_text()))
        assert path.name == "internals.smk" or names <= documented, path
