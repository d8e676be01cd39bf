"""Hashes of source code for cache keys, identical in every Python version.

A numerical hash covers a module's syntax tree without docstrings, `raise` statements, `@unkeyed`
definitions and the imports that only those use. A full hash omits only the docstrings.
"""

import ast
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from scenebench.base import imports
from scenebench.base.files import hash_file, hash_values
from scenebench.base.markers import unkeyed
from scenebench.base.paths import PACKAGE_DIRECTORY, get_user_cache_directory
from scenebench.pipeline.cache.file_metadata_cache import map_with_stat_cache

# The equivalent of `@unkeyed` for whole modules. None of them computes a result.
UNKEYED_MODULES = {
    "scenebench",
    "scenebench.base.errors",
    "scenebench.base.limits",
    "scenebench.base.machine",
    "scenebench.base.markers",
    "scenebench.base.parallel",
    "scenebench.base.paths",
    "scenebench.base.version",
    # Downloads are keyed by the checksums of their archives.
    "scenebench.data.catalogue",
    "scenebench.data.download",
    # Registries: a new entry must not invalidate the results of the others.
    "scenebench.features",
    "scenebench.models",
    "scenebench.pipeline.stages",
    "scenebench.pipeline.stages.contract",
}
UNKEYED_PACKAGES = tuple(f"scenebench.pipeline.{name}" for name in ("cache", "execute", "plan"))
DEFINITIONS = (ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


class SourceInfo(NamedTuple):
    checksum: str
    numerical_hash: str
    full_hash: str
    numerical_imports: list[str]
    all_imports: list[str]


class CodeKey(NamedTuple):
    key: str
    files: dict[str, list[str]]  # path -> [checksum, the hash that is in `key`]


class SourceHasher:
    """Hashes modules together with all that they import from scenebench or the user's files."""

    def __init__(self) -> None:
        paths = [str(path) for path in PACKAGE_DIRECTORY.rglob("*.py")]
        cache_name = f"source {PACKAGE_DIRECTORY} {hash_file(__file__)}"
        directory = get_user_cache_directory() / "metadata"  # shared by all projects
        # One thread: Python 3.11 cannot parse concurrently.
        entries = map_with_stat_cache(cache_name, paths, analyze_source, 1, directory)
        self._sources = {
            path: SourceInfo(*entry) for path, entry in zip(paths, entries, strict=True) if entry
        }
        self._locate_module = cache(_locate_module)
        self._hash_modules = cache(self._hash_import_closure)

    def hash_modules(
        self, modules: Iterable[str], include_text: bool = False, excluded: tuple[str, ...] = ()
    ) -> CodeKey:
        """With `include_text`, use the full hashes. `excluded` are packages to leave out."""
        return self._hash_modules(frozenset(modules), include_text, excluded)

    def _hash_import_closure(
        self, modules: frozenset[str], include_text: bool, excluded: tuple[str, ...]
    ) -> CodeKey:
        hashes: dict[str, str] = {}
        files, stack = {}, list(modules)
        while stack:
            name = stack.pop()
            if (
                name in hashes
                or name.startswith(excluded)
                or not (path := self._locate_module(name))
            ):
                continue
            if path not in self._sources:
                self._sources[path] = analyze_source(path)
            source = self._sources[path]
            hashes[name] = source.full_hash if include_text else source.numerical_hash
            files[path] = [source.checksum, hashes[name]]
            imported = source.all_imports if include_text else source.numerical_imports
            stack += _resolve_imports(imported, name, path)
        return CodeKey(hash_values(hashes), files)


def find_changed_file(files: dict[str, list[str]]) -> str | None:
    """Return a path among `CodeKey.files` whose hash is no longer the recorded one."""
    for path, (checksum, recorded_hash) in files.items():
        if hash_file(path) != checksum:
            source = analyze_source(path)
            if recorded_hash not in (source.numerical_hash, source.full_hash):
                return path
    return None


def _resolve_imports(imported: list[str], module: str, path: str) -> Iterator[str]:
    parts = module.split(".")
    package = parts if Path(path).name == "__init__.py" else parts[:-1]
    is_user_module = parts[0] != "scenebench"
    for name in [".".join(package), *imported]:
        level = len(name) - len(name.lstrip("."))
        parents = package[: len(package) + 1 - level] if level else []
        name = ".".join(filter(None, [*parents, name[level:]]))
        if name and (is_user_module or name.startswith("scenebench")):
            yield name


def _locate_module(name: str) -> str | None:
    top_level, *submodules = name.split(".")
    if top_level == "scenebench":
        if name in UNKEYED_MODULES or name.startswith(UNKEYED_PACKAGES):
            return None
        base = PACKAGE_DIRECTORY.joinpath(*submodules)
        paths = (base.with_suffix(".py"), base / "__init__.py")
        return next((str(path) for path in paths if path.is_file()), None)
    # The user's module has been imported by now, so any change that it makes to sys.path applies.
    if top_level in sys.modules:
        spec = getattr(sys.modules[top_level], "__spec__", None)
    else:
        spec = find_spec(top_level)
    for submodule in submodules:
        directories = spec and spec.submodule_search_locations
        spec = PathFinder.find_spec(submodule, list(directories)) if directories else None
    origin = spec and spec.origin
    return origin if origin and origin.endswith(".py") and imports.is_user_code(origin) else None


def analyze_source(path: str) -> SourceInfo:
    tree = ast.parse(Path(path).read_bytes())
    nodes = list(ast.walk(tree))
    for node in nodes:
        if isinstance(node, (ast.Module, *DEFINITIONS)) and ast.get_docstring(node) is not None:
            node.body = node.body[1:]
    full_hash, all_imports = hash_values(_serialize_tree(tree)), _list_imports(nodes)
    if imports.is_user_code(path):  # the user's code may catch what it raises
        return SourceInfo(hash_file(path), full_hash, full_hash, all_imports, all_imports)
    nodes = _strip_unkeyed_code(tree, _list_used_names(nodes))
    numerical_hash = hash_values(_serialize_tree(tree))
    return SourceInfo(hash_file(path), numerical_hash, full_hash, _list_imports(nodes), all_imports)


def _list_used_names(nodes: list[ast.AST]) -> set[str]:
    return {node.id for node in nodes if isinstance(node, ast.Name)}


def _is_unkeyed(node: ast.AST) -> bool:
    return isinstance(node, DEFINITIONS) and any(
        ast.unparse(decorator).rpartition(".")[2] == unkeyed.__name__
        for decorator in node.decorator_list
    )


def _strip_unkeyed_code(tree: ast.Module, used_names: set[str]) -> list[ast.AST]:
    """Modify `tree` in place, and return its remaining nodes."""

    def remove_statements(is_removed: Callable[[ast.AST], bool]) -> None:
        for node in ast.walk(tree):
            if isinstance(node, ast.Raise):
                node.exc = node.cause = None
            for field in ("body", "orelse", "finalbody"):
                if isinstance(statements := getattr(node, field, None), list):
                    statements[:] = [child for child in statements if not is_removed(child)]

    remove_statements(_is_unkeyed)
    unused_names = used_names - _list_used_names(list(ast.walk(tree)))

    def prune_import(node: ast.AST) -> bool:
        if not isinstance(node, ast.Import | ast.ImportFrom):
            return False
        node.names = [a for a in node.names if (a.asname or a.name) not in unused_names]
        return not node.names

    remove_statements(prune_import)
    return list(ast.walk(tree))


def _list_imports(nodes: list[ast.AST]) -> list[str]:
    """Return every name that may be a module. Relative imports keep their leading dots."""
    names = []
    for node in nodes:
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = "." * node.level + (node.module or "")
            prefix = f"{module}." if node.module else module
            names += [module, *(prefix + alias.name for alias in node.names)]
        elif isinstance(node, ast.Call) and node.args and isinstance(node.args[0], ast.Constant):
            function = getattr(node.func, "attr", None) or getattr(node.func, "id", None)
            if function in ("import_module", "__import__"):
                names.append(str(node.args[0].value))
    return names


def _serialize_tree(node: Any) -> Any:
    """Convert a syntax tree to lists, without the empty fields that Python versions differ in."""
    if isinstance(node, list):
        return [_serialize_tree(item) for item in node]
    if not isinstance(node, ast.AST):
        return repr(node)
    if isinstance(node, ast.JoinedStr):
        parts = [p for p in node.values if not (isinstance(p, ast.Constant) and p.value == "")]
        return ["JoinedStr", _serialize_tree(parts)]
    fields = [
        [name, _serialize_tree(value)]
        for name, value in ast.iter_fields(node)
        if name == "value" or value not in (None, [])
    ]
    return [type(node).__name__, fields]
