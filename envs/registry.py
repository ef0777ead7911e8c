"""Finding and making Gymnasium environments: by id, or by calling a user's function."""

import contextlib
import functools
import inspect
import re
import runpy
import warnings
from collections.abc import Callable
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from agent import plugins
from agent.errors import BadInput
from envs.toy import TOY_TASKS

Env = gymnasium.Env[Any, Any]


def gymnasium_ids() -> list[str]:
    """Every registered id except the Atari ones. Newer versions come first."""
    specs = sorted(gymnasium.registry.values(), key=lambda spec: -(spec.version or 0))
    return [spec.id for spec in specs if "ale_py" not in str(spec.entry_point)] + list(TOY_TASKS)


def is_importable(name: str) -> bool:
    """Whether a fresh process could make the environment `name`, and would get the same one."""
    if plugins.is_plugin(name):
        return plugins.is_importable(name)
    return name in TOY_TASKS or gymnasium.registry.get(name) == _built_in_specs().get(name)


@functools.cache
def _built_in_specs() -> dict[str, EnvSpec]:
    """The ids that come with Gymnasium, found by rerunning its setup on an empty registry."""
    current = dict(gymnasium.registry)
    gymnasium.registry.clear()
    try:
        runpy.run_path(gymnasium.envs.__file__)
        return dict(gymnasium.registry)
    finally:
        gymnasium.registry.clear()
        gymnasium.registry.update(current)


def make_gymnasium_env(name: str, drawable: bool = False) -> Env:
    if name in TOY_TASKS:
        return TOY_TASKS[name]()
    with plugins.blaming(name), warnings.catch_warnings(action="ignore"):
        if factory := _factory(name):
            draws = drawable and "render_mode" in inspect.signature(factory).parameters
            return _checked(name, factory(render_mode="rgb_array") if draws else factory())
        make = functools.partial(gymnasium.make, name.rpartition(":")[2], disable_env_checker=True)
        try:
            env = make()
        except gymnasium.error.Error as error:
            reason = str(error).partition("\n")[0]
            raise BadInput(f"Gymnasium cannot make {name!r}: {reason}") from error
        if drawable and "rgb_array" in env.metadata.get("render_modes", ()):
            env.close()
            env = make(render_mode="rgb_array")
        return env


def apply_wrapper(name: str, env: Env) -> Env:
    wrapper = _load_function(name)
    try:
        with plugins.blaming(name):
            return _checked(name, wrapper(env))
    except BadInput as error:
        if env.render_mode is None and re.search("render.mode", str(error.__cause__), re.I):
            raise BadInput(
                f"{name} needs render(), which is not available to wrappers. For videos, use "
                "`train --save_video_interval N` or `evaluate --video FILE`."
            ) from None
        raise


def check_factory(name: str) -> None:
    """Refuse a user's function that returns the same environment twice: a run needs many copies."""
    if _factory(name):
        first, second = make_gymnasium_env(name), make_gymnasium_env(name)
        with contextlib.closing(first), contextlib.closing(second):
            if first.unwrapped is second.unwrapped:
                raise BadInput(f"{name} returns the same object twice: make a new one each time.")


def _factory(name: str) -> Callable[..., object] | None:
    """The function that module:name refers to, or None if `name` is a Gymnasium id instead."""
    module, _, own = name.rpartition(":")
    registered = False
    if module and plugins.is_importable(name):
        plugins.import_module(module)
        registered = any(own in (spec.id, spec.name) for spec in gymnasium.registry.values())
    is_function = module and not registered and re.fullmatch(r"[\w.]+", own)
    return _load_function(name) if is_function else None


def _load_function(name: str) -> Callable[..., object]:
    if not callable(function := plugins.load(name)):
        raise BadInput(f"{name} is not a function or class that makes an environment.")
    return function


def _checked(name: str, env: object) -> Env:
    if not isinstance(env, gymnasium.Env):
        raise BadInput(f"{name} must return a gymnasium.Env, not {type(env).__name__}.")
    return env
