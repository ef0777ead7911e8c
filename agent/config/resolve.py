"""From what the user gave to one checked `Config`: defaults, then preset, then file, then flags."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from agent.config.files import parse_settings, read_preset, read_settings
from agent.config.schema import keyword
from agent.config.settings import ALGORITHM_ALIASES, ALGORITHMS, SETTINGS, Config
from envs import names
from envs.errors import BadInput
from envs.games import describe
from envs.protocol import Spaces


def resolve(flags: Mapping[str, Any], config_file: Path | None = None) -> tuple[Config, Spaces]:
    """`flags` are parsed values. Loads the game once, since defaults depend on what it shows."""
    file = read_settings(config_file) if config_file else {}
    typed = {**file, **flags}
    preset = {}
    if "preset" in typed:
        typed["preset"] = keyword(typed["preset"])
        preset = read_preset(typed["preset"])
    alg = (preset | typed).get("alg", Config.alg)
    alg = ALGORITHM_ALIASES.get(alg, alg)
    name = names.resolve(typed.get("env", Config.env))
    identity: dict[str, Any] = {"alg": alg, "env": name.game}
    # An id's stickiness counts as set where the id was; a bare name says nothing about it.
    if name.sticky is not None and "sticky" not in (flags if "env" in flags else typed):
        typed["sticky"] = name.sticky

    inherited: dict[str, Any] = read_preset(alg) | preset | {"clip_rewards": name.atari}
    config = Config(**inherited | typed | identity)
    spaces = describe(config.game_spec())
    if not spaces.pixels and "network" not in typed:
        config = dataclasses.replace(config, network="mlp")

    # A setting that does nothing is a mistake, unless flags have moved a file to another use.
    repurposed = any(key in flags and key in file for key in ("alg", "env"))
    for key in flags if repurposed else typed:
        if not config.uses(key, spaces.pixels):
            raise BadInput(f"{key} {_why_unused(key, config)}: leave it out.")
    return config, spaces


def _why_unused(key: str, config: Config) -> str:
    only = SETTINGS[key].only
    if set(only) <= set(ALGORITHMS):
        return f"is a setting of {' and '.join(only)}, not of {config.alg}"
    needs = "Atari games" if "atari" in only else "games with frames"
    return f"applies to {needs}, not to {config.game_title}"


def saved_config(values: Mapping[str, object], source: str) -> Config:
    """The `Config` of a checkpoint, checked as strictly as one that was typed."""
    config = Config(**parse_settings(values, source))
    if config.alg not in ALGORITHMS:
        raise BadInput(f"{source}: {config.alg} is not an algorithm's own name.")
    return config
