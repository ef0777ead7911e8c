"""Starting a new run: its request, its directory, and what it inherits from `--load_path`."""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from agent.algorithms.learner import Learner
from agent.backend.threads import ThreadPool
from agent.config.files import preset_names, read_preset, read_settings
from agent.config.game import GameSettings, spelled_out
from agent.config.learners import find_learner, learner_name, learner_of, settings_for
from agent.config.resolve import KEYS_OF_A_RUN, Request, Saved, load_plugins
from agent.config.schema import Source, as_text, settings_of
from agent.config.settings import Config
from agent.errors import BadInput
from agent.messages import warn
from agent.plugins import blaming_if_plugin
from agent.storage.checkpoint import Checkpoint
from agent.storage.directory import safe_name
from agent.storage.finding import find_checkpoint
from agent.storage.migrations import migrate_saved
from envs import names
from envs.protocol import Spaces

_LEARNER = ("alg", "preset")
_BUDGETS = {"minutes", "num_timesteps"}
# The game settings that --load_path inherits. They include the values that a protocol has set, but
# not the protocol's name.
_GAME = settings_of(GameSettings).keys() - {"protocol", "log_info"}
_OF_ONE_GAME = ("mode", "difficulty", "observation_layout")


class NewRun(NamedTuple):
    config: Config
    spaces: Spaces
    agent: Checkpoint | None = None  # the agent of --load_path


def read_request(flags: Mapping[str, Any], config_file: Path | None = None) -> Request:
    """Import the plug-ins that the flags name, and read the --config file."""
    load_plugins(flags)
    file = read_settings(config_file, flags.get("alg", "")) if config_file else {}
    # A run's config.toml may have been written by an earlier release.
    request = Request(flags, migrate_saved(file) if file.keys() >= KEYS_OF_A_RUN else file)
    return _with_one_budget(request)


def _with_one_budget(request: Request) -> Request:
    """Keep only one of `minutes` and `num_timesteps`. As usual, a flag overrides the file."""
    if not request.typed.keys() >= _BUDGETS:
        return request
    if len(overridden := _BUDGETS - request.flags.keys()) != 1:
        raise BadInput("minutes and num_timesteps both set the budget: give one of them.")
    return request.respelled(overridden.pop(), None)


def run_path(request: Request) -> Path:
    typed = request.typed
    if named := typed.get("log_path") or os.path.expanduser(os.environ.get("OPENAI_LOGDIR", "")):
        return Path(named)
    if "load_path" in typed and not ("env" in typed and typed.keys() & _LEARNER):
        typed = _agents_settings(request, _load(request)) | typed
    game = names.title_of(names.resolve(typed.get("env", Config.env)).game)
    words = [game, typed.get("preset") or learner_name(typed), str(typed.get("seed", Config.seed))]
    return Path("runs", "-".join(map(safe_name, words)))


def new_run(request: Request) -> NewRun:
    if "load_path" not in request.typed:
        return NewRun(*request.resolve())
    agent = _load(request)
    own = _agents_settings(request, agent)
    _check_learner(request, agent)
    saved = Saved(Source.AGENT, f"the agent in {agent.path}", own, agent.config)
    config, spaces = request.resolve(saved)
    _check_fit(agent, config, spaces)
    if not config.allow_code_change:
        agent.check_code(config)
    return NewRun(config, spaces, agent)


def _load(request: Request) -> Checkpoint:
    return find_checkpoint(Path(request.typed["load_path"]), warn)


def _agents_settings(request: Request, agent: Checkpoint) -> dict[str, Any]:
    """The settings that a run inherits from the agent of --load_path.

    These are the environment, the network and, unless the user gave --alg or --preset, the learner.
    Settings that only say how the agent was trained, such as the batch size, are not inherited.
    """
    theirs, built_in = agent.config, settings_for()
    values = theirs.saved_settings(agent.spaces.pixels, with_unset=True)
    own = {
        name: value
        for name, value in values.items()
        # Inherit every setting that a user's learner declares, as any could affect the network.
        if name in _GAME or name not in built_in or built_in[name].shapes or built_in[name].of_agent
    }
    if not request.typed.keys() & _LEARNER:
        own |= {name: values[name] for name in _LEARNER}
    asked = spelled_out(request.typed, theirs.atari, theirs.reward_transform)
    if any(asked.get(key, own.get(key)) != own.get(key) for key in ("env", "wrapper")):
        own.pop("observation_layout")
    if asked.get("env", theirs.env) != theirs.env:
        own = {name: value for name, value in own.items() if name not in _OF_ONE_GAME}
    return own


def _check_learner(request: Request, agent: Checkpoint) -> None:
    theirs, typed = agent.config, request.typed
    if not typed.keys() & _LEARNER:
        return
    preset = read_preset(typed["preset"]) if "preset" in typed else {}
    alg = learner_name(preset | typed)
    if find_learner(alg).Settings.model != theirs.model:
        raise BadInput(
            f"the agent in {agent.path} was trained by {theirs.alg}, whose weights {alg} cannot "
            f"use. Give --alg {theirs.alg}, or leave --alg and --preset out."
        )


def _check_fit(agent: Checkpoint, config: Config, spaces: Spaces) -> None:
    """Refuse settings under which the loaded weights would not fit the network."""
    if spaces.pixels != agent.spaces.pixels:
        raise BadInput(
            f"the agent in {agent.path} sees observations of shape {agent.spaces.observation_shape}"
            f", and {config.game_title} gives {spaces.observation_shape}."
        )
    theirs, built_in = agent.config.saved_settings(spaces.pixels, with_unset=True), settings_for()
    shapes = {n: value for n, value in theirs.items() if n in built_in and built_in[n].shapes}
    for name, value in shapes.items():
        if not config.offers(name) and value != built_in[name].default:
            raise BadInput(
                f"the agent in {agent.path} has {_as_flags({name: value})}, which {config.alg} "
                f"lacks. Give --alg {agent.config.alg}, or leave --alg and --preset out."
            )
    needed = {
        name: value
        for name, value in shapes.items()
        if config.uses(name, spaces.pixels) and getattr(config, name) != value
    }
    if needed:
        raise BadInput(f"the agent in {agent.path} needs {_as_flags(needed)}.")


def flags_from_agent(config: Config, spaces: Spaces) -> str:
    """The settings that differ from the defaults because of the loaded agent, written as flags."""
    usual = {name: declared.default for name, declared in config.declared().items()}
    usual |= read_preset(config.preset) if config.preset in preset_names() else {}
    return _as_flags(
        {
            name: value
            for name, value in config.saved_settings(spaces.pixels).items()
            if config.sources.get(name) is Source.AGENT and value != usual[name]
        }
    )


def _as_flags(settings: dict[str, Any]) -> str:
    return " ".join(
        f"no --{name}" if value is None else f"--{name} {as_text(value)}"
        for name, value in settings.items()
    )


def new_learner(
    config: Config, spaces: Spaces, resources: contextlib.ExitStack
) -> tuple[Learner, ThreadPool]:
    threads = ThreadPool(min(config.threads or 1, config.shard_count))
    resources.callback(threads.close)
    with blaming_if_plugin(config.alg):
        return learner_of(config)(config, spaces, threads), threads
