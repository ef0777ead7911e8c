"""From what the user gave to one checked `Config`: defaults, then preset, then file, then flags."""

import dataclasses
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from agent.backend.lazy import tensorflow_defaults
from agent.config.files import parse_settings, read_preset, read_settings
from agent.config.game import describe_game, named_settings
from agent.config.learners import (
    ALGORITHM_ALIASES,
    ALGORITHMS,
    builds_on,
    find_learner,
    graph_of,
    learner_name,
    learners_using,
    own_settings,
    published_settings,
    settings_for,
)
from agent.config.network import TORSO_KEYWORDS
from agent.config.schema import keyword
from agent.config.settings import GAME_TRAITS, Config
from agent.networks.builder import Builder, NeedsFrames
from agent.networks.torsos import TORSOS
from agent.storage.migrations import migrate_saved
from envs import plugins
from envs.errors import BadInput
from envs.protocol import Spaces

Settings = TypeVar("Settings", bound=Config)

_ALWAYS_SAVED = {"env", "alg", "seed", "network", "lr", "lrschedule", "save_seconds"}
_ALWAYS_SAVED |= {"eval_episodes", "max_frames", "clip_rewards", "standardize_observations"}
_USUAL_FRAMES = (84, 84, 4)


def resolve(flags: Mapping[str, Any], config_file: Path | None = None) -> tuple[Config, Spaces]:
    """`flags` are parsed values. Loads the game once, since defaults depend on what it shows."""
    load_plugins(flags)
    file = read_settings(config_file, flags.get("alg", "")) if config_file else {}
    # A run's own file says everything, so a preset that has changed since must add nothing to it.
    whole = file.keys() >= _ALWAYS_SAVED
    file = migrate_saved(file) if whole else file
    typed, preset = {**file, **flags}, {}
    if "preset" in typed:
        typed["preset"] = keyword(typed["preset"])
        if not whole or typed["preset"] != file.get("preset"):
            preset = read_preset(typed["preset"])
    alg = learner_name(preset | typed)
    defaults, implied = named_settings(flags, file)
    declared = own_settings(alg)
    if not builds_on(alg, learner_name({"alg": alg} | preset | file)):
        personal = {name for name, each in declared.items() if not each.portable} - set(flags)
        preset, typed = ({k: d[k] for k in d if k not in personal} for d in (preset, typed))

    published = read_preset(alg) if alg in ALGORITHMS else published_settings(alg)
    values = defaults | published | preset | typed | implied | {"alg": alg}
    own: dict[str, Any] = {
        k: v if v is None else declared[k].parse(v) for k, v in values.items() if k in declared
    }
    # An id with a version will always mean the same, so what it implies is as good as typed.
    versioned = re.search(r"-v\d+\s*$", typed.get("env", ""), re.IGNORECASE)
    given = typed.keys() | (implied.keys() & {"sticky", "ram"} if versioned else set())
    config = find_learner(alg).Settings(**own, given=frozenset(given))
    config, spaces = describe_game(config, typed, takes_images=config.unrolls)
    config = config if "network" in typed else fit_network(config, spaces)
    config = _fit_critic(config, typed)
    if (games := len(spaces.own_actions)) and "num_env" not in typed:
        config = dataclasses.replace(config, num_env=games * math.ceil(config.num_env / games))

    # A setting that does nothing is a mistake, unless flags have moved a file to another use.
    repurposed = any(key in flags and key in file for key in ("alg", "env", "network", "optimizer"))
    checked = flags if repurposed else typed
    config = _without_torso_defaults(config, spaces, checked)
    for key in checked:
        if not config.uses(key, spaces.pixels) and (key, typed[key]) != ("value_network", "shared"):
            raise BadInput(f"{key} {_why_unused(key, config)}: leave it out.")
    return config, spaces


def load_plugins(flags: Mapping[str, Any]) -> None:
    """Import the parts that the user has named. From then on a file may name them too."""
    for key, declared in settings_for().items():
        names = (flags.get(key) or "").split(",") if declared.plugins else []
        for name in filter(plugins.is_plugin, names):
            with tensorflow_defaults():  # the user's module may be the first to import it
                plugins.load(name.strip())


def _why_unused(key: str, config: Config) -> str:
    if not config.offers(key):
        return f"is a setting of {', '.join(learners_using(key)) or 'another'}, not of {config.alg}"
    declared = config.declared()[key]
    for other, values in declared.when.items():
        if getattr(config, other) not in values:
            return f"goes with --{other} {' or '.join(str(value).lower() for value in values)}"
    needs = GAME_TRAITS["atari" if "atari" in declared.only else "pixels"]
    return f"applies to {needs}, not to {config.game_title}" + " from RAM" * config.game_spec().ram


def fit_network(config: Settings, spaces: Spaces) -> Settings:
    """On a vector, a default network that needs frames gives way to its like for vectors."""
    if spaces.pixels or plugins.is_plugin(config.network):
        return config
    torso = TORSOS[config.network]
    try:
        torso(nn := Builder(spaces.observation_shape, spaces.num_actions), nn.observation)
    except NeedsFrames:
        torso(nn := Builder(_USUAL_FRAMES, spaces.num_actions), nn.observation)
        return dataclasses.replace(config, network="lstm" if nn.graph().memory_sizes else "mlp")
    return config


def _fit_critic(config: Config, typed: Mapping[str, Any]) -> Config:
    """A preset's categorical critic gives way to the scalar one, where that is what is meant.

    Its bins hold the returns of clipped rewards alone.
    """
    if "value_head" in typed or not config.preset or not config.offers("value_head"):
        return config
    declared = config.declared()
    wanted = {declared[name].when.get("value_head") for name in typed if name in declared}
    if ("scalar",) in wanted or not (config.clip_rewards or ("categorical",) in wanted):
        scalar: dict[str, Any] = {"value_head": "scalar"}
        return dataclasses.replace(config, **scalar)
    return config


def _without_torso_defaults(config: Config, spaces: Spaces, typed: Mapping[str, Any]) -> Config:
    """Typing what the network does anyway makes no other run, so it counts as not typed."""
    defaults = config.torso_defaults()
    cleared: dict[str, Any] = {}
    for name, in_baselines in TORSO_KEYWORDS.items():
        value = getattr(config, name)
        if name not in defaults and name in typed and value != in_baselines:
            raise BadInput(f"the network {config.network} takes no {name}: leave it out.")
        cleared[name] = None if value == defaults.get(name, value) else value
    config = dataclasses.replace(config, **cleared)
    if config.value_network:
        plain = dataclasses.replace(config, value_network=None)
        same = graph_of(plain, spaces).weights == graph_of(config, spaces).weights
        return plain if same else config
    return config


class _UnloadedSettings(Config):
    """Those of a user's learner that the user has not named. They can be shown, but not run."""

    saved: Mapping[str, object] = dataclasses.field(default_factory=dict, compare=False)

    def saved_settings(self, pixels: bool) -> dict[str, Any]:
        return dict(self.saved)


def saved_config(values: Mapping[str, object], source: str) -> Config:
    """The `Config` of a checkpoint, checked as strictly as one that was typed. Imports nothing."""
    alg = settings_for()["alg"].parse(values.get("alg", Config.alg))
    if alg in ALGORITHM_ALIASES:
        raise BadInput(f"{source}: {alg} is not an algorithm's own name.")
    if plugins.is_named(alg):
        alg = learner_name(values)
        parsed = parse_settings({**values, "alg": alg}, source, own_settings(alg))
        config: Config = find_learner(alg).Settings(**migrate_saved(parsed))
        return config
    common = {name: value for name, value in values.items() if name in Config.declared()}
    return _UnloadedSettings(
        **migrate_saved(parse_settings(common, source, Config.declared())), saved=values
    )
