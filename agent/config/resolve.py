"""From what the user gave to one checked `Config`: defaults, then preset, then file, then flags."""

import dataclasses
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from agent.config.files import parse_settings, read_preset, read_settings
from agent.config.game import implied_settings, migrate_saved
from agent.config.learners import ALGORITHM_ALIASES, ALGORITHMS, GAME_TRAITS, learners_using
from agent.config.schema import Setting, keyword
from agent.config.settings import SETTINGS, Config
from envs import names
from envs.errors import BadInput
from envs.games import describe
from envs.protocol import Spaces
from envs.seeds import Stream, derive_seed

MAX_COMPANIONS = 64
_ALWAYS_SAVED = {
    "env",
    "alg",
    "seed",
    "network",
    "lr",
    "lrschedule",
    "save_seconds",
    "eval_episodes",
}


def resolve(flags: Mapping[str, Any], config_file: Path | None = None) -> tuple[Config, Spaces]:
    """`flags` are parsed values. Loads the game once, since defaults depend on what it shows."""
    file = read_settings(config_file) if config_file else {}
    # A run's own file says everything, so a preset that has changed since must add nothing to it.
    whole = file.keys() >= _ALWAYS_SAVED
    file = migrate_saved(file) if whole else file
    typed, preset = {**file, **flags}, {}
    if "preset" in typed:
        typed["preset"] = keyword(typed["preset"])
        if not whole or typed["preset"] != file.get("preset"):
            preset = read_preset(typed["preset"])
    alg = (preset | typed).get("alg", Config.alg)
    alg = ALGORITHM_ALIASES.get(alg, alg)
    defaults, implied = implied_settings(flags, file)
    values = defaults | read_preset(alg) | preset | typed | implied | {"alg": alg}
    config = Config(**values, given=frozenset(typed))
    spaces = describe(config.game_spec())
    if "network" not in typed:
        config = _fit_network(config, spaces)

    # A setting that does nothing is a mistake, unless flags have moved a file to another use.
    repurposed = any(key in flags and key in file for key in ("alg", "env"))
    for key in flags if repurposed else typed:
        if not config.uses(key, spaces.pixels):
            raise BadInput(f"{key} {_why_unused(key, config)}: leave it out.")
    return config, spaces


def settings_for(algs: Iterable[str] = ()) -> dict[str, Setting]:
    """Every built-in setting, and those that these learners bring."""
    return SETTINGS


def _why_unused(key: str, config: Config) -> str:
    if config.alg not in (users := learners_using(SETTINGS[key])):
        return f"is a setting of {', '.join(users)}, not of {config.alg}"
    needs = GAME_TRAITS["atari" if "atari" in SETTINGS[key].only else "pixels"]
    return f"applies to {needs}, not to {config.game_title}" + " from RAM" * config.game_spec().ram


def companions(config: Config) -> list[tuple[Config, Spaces]]:
    """The other agents of `meta_tasks`: the same settings, each with its own game and seed."""
    tasks = [task for task in (config.meta_tasks or "").split(",") if task.strip()]
    if config.meta_tasks and not 1 <= len(tasks) <= MAX_COMPANIONS:
        raise BadInput(f"meta_tasks must list 1 to {MAX_COMPANIONS} games, with commas between.")
    result = []
    for index, name in enumerate(map(names.resolve, tasks)):
        own = dataclasses.replace(
            config,
            env=name.game,
            seed=derive_seed(config.seed, Stream.COMPANIONS, index),
            sticky=config.sticky if name.sticky is None else name.sticky,
            clip_rewards=config.clip_rewards if name.atari == config.atari else name.atari,
            meta_tasks=None,
            save_objective=None,
        )
        spaces = describe(own.game_spec())
        result.append((_fit_network(own, spaces), spaces))
    return result


def _fit_network(config: Config, spaces: Spaces) -> Config:
    if spaces.pixels or not config.architecture.convolutions:
        return config
    return dataclasses.replace(config, network="lstm" if config.architecture.lstm_units else "mlp")


def saved_config(values: Mapping[str, object], source: str) -> Config:
    """The `Config` of a checkpoint, checked as strictly as one that was typed."""
    config = Config(**migrate_saved(parse_settings(values, source)))
    if config.alg not in ALGORITHMS:
        raise BadInput(f"{source}: {config.alg} is not an algorithm's own name.")
    return config
