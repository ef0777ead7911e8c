"""A digest of a user's function or class, and of all of the user's code and values that it uses.

Comments, docstrings, layout and the rest of its file do not count. Libraries count by name alone.
"""

import ast
import contextlib
import functools
import hashlib
import inspect
import linecache
import os
import sys
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType, ModuleType

import numpy as np

_LIBRARIES = ("agent", "envs", "gymnasium", *sys.stdlib_module_names)
_MUTATORS = ("append", "extend", "add", "update", "insert", "pop", "clear", "setdefault")


def fingerprint(part: object) -> str:
    return _Walk(part).digest()


class _Walk:
    def __init__(self, part: object) -> None:
        self._package = _module_name(part).partition(".")[0]  # even if pip has installed it
        self._seen: dict[int, object] = {}
        self._facts: set[tuple[str, str]] = set()  # a name, and what it stands for
        self._mutated: set[str] = set()
        self._add("", part)

    def digest(self) -> str:
        # A counter or a log that the code keeps for itself changes with every step.
        facts = sorted(fact for fact in self._facts if fact[0] not in self._mutated)
        return hashlib.sha256(repr(facts).encode()).hexdigest()[:8]

    def _add(self, name: str, value: object) -> None:
        self._facts.add((name, self._describe(value)))

    def _describe(self, value: object, within: tuple[int, ...] = ()) -> str:
        if id(value) in within:
            return "..."
        describe = functools.partial(self._describe, within=(*within, id(value)))
        match value:
            case None | int() | float() | str() | bytes() | range():
                return repr(value)
            case np.ndarray() | np.generic():
                return describe(value.tolist())
            case list() | tuple():
                return repr([*map(describe, value)])
            case set() | frozenset():
                return repr(sorted(map(describe, value)))
            case dict():
                return describe([*value.items()])
            case functools.partial() | functools.cached_property():
                return describe([getattr(value, key, ()) for key in ("func", "args", "keywords")])
            case property():
                return describe([value.fget, value.fset])
        if inspect.ismethod(value):
            return describe([value.__func__, value.__self__])
        if id(value) not in self._seen:
            self._seen[id(value)] = value
            self._enter(value)
        return str(getattr(value if callable(value) else None, "__name__", type(value).__name__))

    def _enter(self, value: object) -> None:
        if not isinstance(value, type | ModuleType) and "__wrapped__" in dir(value):
            self._add("", inspect.unwrap(value))  # type: ignore[arg-type]
        if isinstance(value, ModuleType) or not self._is_users(_module_name(value)):
            return
        if isinstance(value, FunctionType):
            self._enter_function(value)
            return
        self._add("", value.__bases__ if isinstance(value, type) else type(value))
        for name, member in getattr(value, "__dict__", {}).items():
            if not name.startswith(("__", "_abc_")) or _is_written_by_hand(member):
                self._add(f".{name}", member)

    def _enter_function(self, function: FunctionType) -> None:
        code = function.__code__
        definition = _definition(code)
        self._add("", ast.unparse(definition) if definition else _bytecode(code))
        self._add("", [code.co_name, function.__defaults__, function.__kwdefaults__])
        self._mutated.update(_mutated_names(definition) if definition else ())
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # a variable that has no value yet
                self._add(name, cell.cell_contents)
        self._add_named(
            {name for each in _nested(code) for name in each.co_names}, function.__globals__
        )

    def _add_named(self, names: set[str], namespace: Mapping[str, object]) -> None:
        for name in sorted(names & namespace.keys() - {"__name__", "__file__", "__doc__"}):
            value = namespace[name]
            if not isinstance(value, ModuleType):
                self._add(name, value)
            elif self._is_users(value.__name__):  # as in helpers.scale
                self._add_named(names - {name}, vars(value))

    def _is_users(self, module: str) -> bool:
        package = module.partition(".")[0]
        file = getattr(sys.modules.get(module), "__file__", None) or ""
        installed = "/site-packages/" in file or "/dist-packages/" in file
        return package not in _LIBRARIES and (package == self._package or not installed)


def _module_name(value: object) -> str:
    if isinstance(value, functools.partial):
        return _module_name(value.func)
    if isinstance(value, FunctionType):  # a decorator may have given it another's __module__
        return str(value.__globals__.get("__name__", "__main__"))
    return (value if isinstance(value, type) else type(value)).__module__


def _is_written_by_hand(member: object) -> bool:
    """A method such as __init__, unless `dataclasses` made it from fields that may be ours."""
    if not isinstance(member, FunctionType):
        return False
    return "__create_fn__" not in inspect.unwrap(member).__code__.co_qualname


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


@functools.cache
def _definition(code: CodeType) -> ast.AST | None:
    """Without its docstrings. None if its source is lost, or was edited after it was imported."""
    linecache.checkcache(code.co_filename)
    source = "".join(linecache.getlines(code.co_filename))
    try:
        tree = ast.parse(source)
        if os.path.exists(code.co_filename):  # else it is a notebook's cell, which never changes
            module = compile(tree, code.co_filename, "exec", dont_inherit=True)
            if code not in _nested(module):
                return None
    except SyntaxError:
        return None
    found = []
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node):
            del node.body[0]
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
            if (getattr(node, "name", "<lambda>"), first) == (code.co_name, code.co_firstlineno):
                found.append(node)
    return found[0] if len(found) == 1 else None


def _bytecode(code: CodeType) -> list[object]:
    """Second best to the source, since each release of Python compiles differently."""
    return [(each.co_code, each.co_names, each.co_consts) for each in _nested(code)]


def _mutated_names(definition: ast.AST) -> Iterator[str]:
    """Variables, and attributes after a dot."""
    for node in ast.walk(definition):
        match node:
            case ast.Global(names) | ast.Nonlocal(names):
                yield from names
            case ast.Subscript(target, _, ast.Store()):
                yield _name(target)
            case ast.Call(ast.Attribute(target, method)) if method in _MUTATORS:
                yield _name(target)
            case ast.Attribute(owner, _, ast.Store()) if ast.unparse(owner) != "self":
                yield _name(node)


def _name(node: ast.expr) -> str:
    return f".{node.attr}" if isinstance(node, ast.Attribute) else ast.unparse(node)
