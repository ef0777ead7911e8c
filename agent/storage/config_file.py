"""A run's saved settings: writing its config.toml, and reading settings back into a `Config`."""

import dataclasses
import itertools
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import tomli_w

from agent import __version__, plugins
from agent.config.files import parse_settings, read_settings
from agent.config.learners import ALGORITHM_ALIASES, find_learner, own_settings, settings_for
from agent.config.settings import Config
from agent.errors import BadInput
from agent.storage.atomic import write_atomically
from agent.storage.migrations import migrate_saved

CONFIG = "config.toml"
_REPEAT = "# Repeat this run with: --config THIS_FILE --log_path ANOTHER_DIRECTORY"
_VERSION = "# Written by atari-agent "
_ORIGIN = "# It began with another agent's weights: --load_path "


def write_config(
    directory: Path,
    config: Config,
    earlier: Config,
    pixels: bool,
    origin: str | None,
    warn: Callable[[str], None],
) -> None:
    """Write config.toml unless it is up to date. A file that the user edited is backed up first.

    `earlier` is the checkpoint's config, which is what an unedited file holds.
    """
    path, settings = directory / CONFIG, config.saved_settings(pixels)
    if path.exists():
        if (found := _settings_in(path, pixels)) == settings:
            return
        if found != earlier.saved_settings(pixels) or not _has_our_formatting(path):
            backups = (directory / f"{CONFIG}.edited-{number}" for number in itertools.count(1))
            backup = next(each for each in backups if not each.exists())
            path.rename(backup)
            warn(f"{path} had been edited, and is kept as {backup.name}.")
    heading = [_REPEAT, _VERSION + __version__, *([f"{_ORIGIN}{origin!a}"] if origin else [])]
    write_atomically(path, "\n".join([*heading, tomli_w.dumps(settings)]).encode())


def _settings_in(path: Path, pixels: bool) -> dict[str, Any] | None:
    try:
        return saved_config(read_settings(path), str(path)).saved_settings(pixels)
    except BadInput:
        return None


def _has_our_formatting(path: Path) -> bool:
    """Whether the file is formatted as `write_config` writes it, with no comments added."""
    lines = path.read_bytes().decode(errors="replace").splitlines(keepends=True)
    body = "".join(line for line in lines if not line.startswith((_REPEAT, _VERSION, _ORIGIN)))
    try:
        return body == tomli_w.dumps(tomllib.loads(body))
    except tomllib.TOMLDecodeError:
        return False


class _UnloadedSettings(Config):
    """The settings of a plug-in learner that is not imported. They can be shown, but not used."""

    saved: Mapping[str, object] = dataclasses.field(default_factory=dict, compare=False)

    def saved_settings(self, pixels: bool, with_unset: bool = False) -> dict[str, Any]:
        return (super().saved_settings(pixels, True) if with_unset else {}) | dict(self.saved)


def saved_config(values: Mapping[str, object], source: str) -> Config:
    """The `Config` of a checkpoint, checked as strictly as flags are. It imports no plug-in."""
    values = migrate_saved(values)
    alg = settings_for()["alg"].parse(values.get("alg", Config.alg))
    if alg in ALGORITHM_ALIASES:
        raise BadInput(f"{source}: {alg} is not an algorithm's own name.")
    if plugins.is_named(alg):
        parsed = parse_settings({**values, "alg": alg}, source, own_settings(alg))
        config: Config = find_learner(alg).Settings(**parsed)
        return config
    common = {name: value for name, value in values.items() if name in Config.declared()}
    return _UnloadedSettings(**parse_settings(common, source, Config.declared()), saved=values)
