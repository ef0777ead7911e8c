"""A hash of each plug-in (a user's own code, named as module:name), to detect edits after training.

The hash covers the syntax trees of the plug-in's module and of the user's modules that it imports,
so comments, docstrings and spacing are ignored. A plug-in from a notebook or the running script has
no module to read, so its hash covers its bytecode and the values that the bytecode refers to.
"""

import ast
import dis
import hashlib
import importlib.util
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from agent import plugins
from agent.config.schema import Scope
from agent.config.settings import Config
from agent.errors import BadInput
from envs.protocol import split_list

_LIBRARIES = {"agent", "envs", "gymnasium", *sys.stdlib_module_names}
# The attributes in which a partial, a method, a decorator or a property keeps its function.
_HELD_CODE = ("func", "args", "keywords", "__func__", "__self__", "__wrapped__", "fget", "fset")
_DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef)
_imported: dict[str, tuple[ModuleSpec, str]] = {}  # each module's code when it was first seen


def fingerprints(config: Config) -> dict[str, str]:
    """Hash each plug-in that affects learning, without importing it. Missing ones are skipped."""
    declared = config.declared().values()
    settings = [each.name for each in declared if each.plugins and each.scope is Scope.LEARNING]
    names = [
        part for setting in ("env", *settings) for part in split_list(getattr(config, setting))
    ]
    parts = list(filter(plugins.is_plugin, names))
    found = {part: _trees(part.partition(":")[0], also_installed=True) for part in parts}
    found |= {part: [*_describe(value, {})] for part, value in plugins.held(parts).items()}
    return {p: hashlib.sha256(repr(found[p]).encode()).hexdigest()[:12] for p in parts if found[p]}


def _trees(module: str, also_installed: bool = False) -> list[str]:
    """The code of `module` and of each module that it imports, except for installed libraries.

    With `also_installed`, the package of `module` is included even if it is installed.
    """
    trees, waiting = {}, [module]
    own_package = module.partition(".")[0] if also_installed else None
    while waiting:
        name = waiting.pop()
        if name not in trees and (spec := _users_module(name, own_package)):
            tree = _syntax_tree(spec)
            trees[name] = ast.unparse(tree)
            package = spec.parent or ""
            waiting += [package, *_imports(tree, package)]
            _check_not_stale(spec, trees[name])
    return [trees[name] for name in sorted(trees)]


def _users_module(name: str, own_package: str | None = None) -> ModuleSpec | None:
    """Find a module without importing it. None if it is missing or belongs to a library."""
    package, *inner = name.split(".")
    if package in (*_LIBRARIES, "__main__") or not package.isidentifier():
        return None
    spec = importlib.util.find_spec(package) or PathFinder.find_spec(package, [str(Path.cwd())])
    for module in inner:
        folders = spec and spec.submodule_search_locations
        spec = PathFinder.find_spec(f"{spec.name}.{module}", folders) if spec and folders else None
    path = Path(spec.origin or "") if spec else Path()
    installed = {"site-packages", "dist-packages"} & {*path.parts} and package != own_package
    return spec if path.suffix == ".py" and not installed else None


def _syntax_tree(spec: ModuleSpec) -> ast.Module:
    """The module's syntax tree, without docstrings."""
    with plugins.blaming(spec.name):
        tree = ast.parse(Path(spec.origin or "").read_bytes(), spec.origin or "")
    for node in ast.walk(tree):
        if isinstance(node, _DOCUMENTED) and ast.get_docstring(node):
            del node.body[0]
    return tree


def _imports(tree: ast.Module, package: str) -> Iterator[str]:
    """The modules in import statements, import_module calls and "module:name" strings."""
    for node in ast.walk(tree):
        match node:
            case ast.Import(aliases):
                yield from (alias.name for alias in aliases)
            case ast.ImportFrom(module, aliases, level):
                above = package.rsplit(".", level - 1)[0] if level else ""
                base = ".".join(filter(None, [above, module]))
                yield from [base, *(f"{base}.{alias.name}" for alias in aliases)]
            case ast.Constant(str(text)) if plugins.is_well_formed(text):
                yield text.partition(":")[0]
            case ast.Call(call, [ast.Constant(str(text)), *_]) if "import" in ast.unparse(call):
                yield text


def _check_not_stale(spec: ModuleSpec, tree: str) -> None:
    """Refuse a file that was edited after its import, because Python still runs the old code."""
    if loaded := getattr(sys.modules.get(spec.name), "__spec__", None):
        if _imported.get(spec.name, (None,))[0] is not loaded:
            _imported[spec.name] = loaded, tree
        if _imported[spec.name][1] != tree:
            raise BadInput(
                f"{spec.origin} has changed since it was imported: reload it, or restart."
            )


def _describe(value: object, seen: dict[int, object]) -> Iterator[str]:
    """The numbers and strings that describe `value` and everything that it refers to."""
    if isinstance(value, int | float | str | bytes | range | None):
        yield repr(value)
    elif id(value) not in seen:
        seen[id(value)] = value
        for each in _contents(value):
            yield from _describe(each, seen)


def _contents(value: Any) -> list[object]:
    """The objects that `value` refers to. Code from a library is represented by its name."""
    module = getattr(value, "__globals__", {}).get("__name__") or getattr(value, "__module__", "")
    is_users = module == "__main__" or _users_module(str(module)) is not None
    match value:
        case list() | tuple() | dict():
            return [*(value.items() if isinstance(value, dict) else value)]
        case set() | frozenset():
            return [*sorted(map(repr, value))]
        case np.ndarray() | np.generic():
            return [value.tolist()]
        case ModuleType():
            return [value.__name__, _trees(value.__name__)]
        case CodeType():
            return [(step.opname, step.argval) for step in dis.get_instructions(value)]
        case FunctionType() if is_users and "__create_fn__" not in value.__code__.co_qualname:
            cells = [cell.cell_contents for cell in value.__closure__ or () if cell != CellType()]
            used = [value.__globals__.get(name) for name in _global_names(value.__code__)]
            return [value.__code__, value.__defaults__, value.__kwdefaults__, cells, used]
        case type() if is_users:
            members = vars(value).items()
            return [value.__bases__, {n: m for n, m in members if callable(m) or n[:2] != "__"}]
    held = [getattr(value, name, None) for name in _HELD_CODE]
    own = getattr(value, "__dict__", None) if is_users or type(value) is SimpleNamespace else None
    return [getattr(value, "__name__", None) or type(value), held, own]


def _global_names(code: CodeType) -> Iterator[str]:
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield step.argval
        elif isinstance(step.argval, CodeType):
            yield from _global_names(step.argval)
