"""Loading plug-ins: a user's own parts, such as a network or a wrapper, named as module:name."""

import contextlib
import functools
import importlib
import itertools
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping

from agent.errors import BadInput, RunFailure, suggestion, user_traceback

_NAME = re.compile(r"\w+(\.\w+)*:\w+(\.\w+)*")
_MAIN = "__main__"
_registered: dict[str, object] = {}  # plug-ins with no importable module, as in a notebook
_named: set[str] = set()  # plug-ins that the user asked for by name, and so are safe to import


def is_plugin(name: str) -> bool:
    return ":" in name


def is_well_formed(name: str) -> bool:
    return _NAME.fullmatch(name) is not None


def is_importable(name: str) -> bool:
    """Whether another process could load the plug-in with this name."""
    return not name.startswith(f"{_MAIN}:")


def name_of(part: object) -> str:
    """A name to pass to `load`. For an unimportable `part`, the name works only in this process."""
    if isinstance(part, str):
        return part
    named = part.func if isinstance(part, functools.partial) else part
    module, own = getattr(named, "__module__", ""), getattr(named, "__name__", type(part).__name__)
    if module != _MAIN and getattr(sys.modules.get(module), own, None) is part:
        return f"{module}:{own}"
    name = f"{_MAIN}:" + re.sub(r"\W", "", own)
    # Running a notebook cell again redefines its function, so the newest definition wins.
    _registered[name] = part
    return name


def names_of(parts: list[object]) -> list[str]:
    """Like `name_of` for each part, but parts with the same name (two lambdas) get numbered."""
    names: list[str] = []
    for part in parts:
        if (name := name_of(part)) in names and name in _registered:
            _registered[name] = parts[names.index(name)]
            name = f"{name}_{len(names) + 1}"
            _registered[name] = part
        names.append(name)
    return names


def load(name: str) -> object:
    """Import the plug-in `name`. Its module may be installed, or in the working directory."""
    if name in _registered:
        return _registered[name]
    if not is_well_formed(name) or name.partition(":")[0].endswith(".py"):
        raise BadInput(f"{name[:80]!r}: expected module:name, as mine:net for `net` in mine.py.")
    if not is_importable(name):
        raise BadInput(
            f"{name} was defined in a notebook or a script, where this process cannot find it. "
            "Pass it again from Python, or move it to a module."
        )
    module_name, _, path = name.partition(":")
    part: object = import_module(module_name)
    for attribute in path.split("."):
        if not hasattr(part, attribute):
            hint = suggestion(attribute, (each for each in dir(part) if each[0] != "_"))
            raise BadInput(f"{name}: the module {module_name} has no {path}.{hint}")
        part = getattr(part, attribute)
    _named.add(name)
    return part


def is_named(name: str) -> bool:
    """Whether `name` is safe to load: it is built in, or the user has named it in this process."""
    return not is_plugin(name) or name in _named or name in _registered


def require_named(source: str, **parts: str) -> None:
    """Refuse plug-ins that the file `source` asks for but the user did not: importing runs code."""
    unnamed = {}
    for flag, names in parts.items():
        for name in itertools.filterfalse(is_named, map(str.strip, names.split(","))):
            if not is_importable(name):
                load(name)  # raises an error that says that the plug-in came from a notebook
            unnamed[flag] = name
    if unnamed:
        found = " and ".join(f"the {flag} {name[:80]!r}" for flag, name in unnamed.items())
        cure = " ".join(f"--{flag} {parts[flag][:200]}" for flag in unnamed)
        raise BadInput(
            f"{source} has {found}, which would import a Python module, and a file alone may not "
            f"ask for that. If you trust it, give {cure} as well"
            + ("; or go without, with --wrapper none." if "wrapper" in unnamed else ".")
        )


def held(names: Iterable[str]) -> dict[str, object]:
    """The notebook objects that `names` refer to now, before a later cell can redefine them."""
    return {name: _registered[name] for name in names if name in _registered}


def register(parts: Mapping[str, object]) -> None:
    """Undo any redefinition of the plug-ins in `parts`, which is an earlier result of `held`."""
    _registered.update(parts)


def import_module(name: str) -> object:
    if os.getcwd() not in sys.path:  # at the end of the path, so a user's file hides no library
        sys.path.append(os.getcwd())
    importlib.invalidate_caches()  # a notebook may have written the file just now
    with blaming(name):
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):
                raise  # the user's module exists, but imports a module that does not
            raise BadInput(
                f"there is no module {name}, in the working directory or on PYTHONPATH."
            ) from None


@contextlib.contextmanager
def blaming(name: str, method: str = "") -> Iterator[None]:
    """Report an error in the block with the plug-in's name and the user's own traceback.

    The error becomes `BadInput`. During a run, pass the name of the plug-in's `method` that is
    being called, and the error becomes `RunFailure` instead.
    """
    try:
        yield
    except (BadInput, RunFailure, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        if method:
            raise RunFailure(f"{name} failed in {method}:\n{user_traceback(error)}") from error
        raise BadInput(f"{name} failed:\n{user_traceback(error)}") from error


def blaming_if_plugin(name: str, method: str = "") -> contextlib.AbstractContextManager[None]:
    """Like `blaming`, but an error in a built-in part is our bug and keeps its full traceback."""
    return blaming(name, method) if is_plugin(name) else contextlib.nullcontext()
