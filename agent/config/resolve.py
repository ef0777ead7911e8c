"""From what the user asked for to one checked, final `Config`.

The settings are laid down once, in the order of `Source`: the learner's defaults, the preset, the
loaded agent or the resumed run, the file, and the flags.
"""

import dataclasses
import math
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from agent import plugins
from agent.backend.lazy import tensorflow_defaults
from agent.config.files import parse_settings, preset_names, read_preset, read_settings
from agent.config.game import describe_game, spelled_out, usual_transform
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
from agent.config.schema import Source, keyword
from agent.config.settings import GAME_TRAITS, Config
from agent.errors import BadInput
from agent.networks.builder import Builder, NeedsFrames
from agent.networks.torsos import TORSOS
from agent.storage.migrations import migrate_saved
from envs import names
from envs.protocol import Spaces

Settings = TypeVar("Settings", bound=Config)

_ALWAYS_SAVED = {"env", "alg", "seed", "network", "lr", "lrschedule", "save_seconds"}
_ALWAYS_SAVED |= {"eval_episodes", "max_frames", "standardize_observations"}
_USUAL_FRAMES = (84, 84, 4)


class Saved(NamedTuple):
    """The settings that a loaded agent or a resumed run brings."""

    source: Source
    path: str
    values: Mapping[str, Any]


_NOTHING_SAVED = Saved(Source.RUN, "", {})


@dataclasses.dataclass(frozen=True)
class Request:
    """What the user asked for, as parsed values."""

    flags: Mapping[str, Any]
    file: Mapping[str, Any]

    @classmethod
    def of(cls, flags: Mapping[str, Any], config_file: Path | None = None) -> "Request":
        load_plugins(flags)
        file = read_settings(config_file, flags.get("alg", "")) if config_file else {}
        return cls(flags, migrate_saved(file) if file.keys() >= _ALWAYS_SAVED else file)

    @property
    def typed(self) -> dict[str, Any]:
        typed = {**self.file, **self.flags}
        return typed | ({"preset": keyword(typed["preset"])} if "preset" in typed else {})

    def with_flags(self, **flags: Any) -> "Request":
        return Request({**self.flags, **flags}, self.file)

    def respelled(self, **values: Any) -> "Request":
        """With other values for these settings, wherever they were given."""
        flags, file = (
            {name: values.get(name, value) for name, value in each.items()}
            for each in (self.flags, self.file)
        )
        return Request(flags, file)

    def without(self, name: str) -> "Request":
        return Request(_without(self.flags, [name]), _without(self.file, [name]))

    def resolve(self, saved: Saved = _NOTHING_SAVED) -> tuple[Config, Spaces]:
        """Loads the game, since some defaults depend on what it shows."""
        values, sources = _merge(self, saved)
        declared = own_settings(values["alg"])
        own = {
            name: value if value is None else declared[name].parse(value)
            for name, value in values.items()
            if name in declared
        }
        config = find_learner(values["alg"]).Settings(**own, sources=sources)
        config, spaces = _fit_game(config, self.typed)

        # A setting that does nothing is a mistake, unless flags have moved a file to another use.
        moved = self.flags.keys() & self.file.keys() & {"alg", "env", "network", "optimizer"}
        checked = {n: v for n, v in (self.flags if moved else self.typed).items() if n in sources}
        config = _without_torso_defaults(config, spaces, checked)
        for name, value in checked.items():
            if not config.uses(name, spaces.pixels) and (name, value) != (
                "value_network",
                "shared",
            ):
                raise BadInput(f"{name} {_why_unused(name, config)}: leave it out.")
        return config, spaces


def resolve(flags: Mapping[str, Any], config_file: Path | None = None) -> tuple[Config, Spaces]:
    """The settings of a run that starts from nothing."""
    return Request.of(flags, config_file).resolve()


def _merge(request: Request, saved: Saved) -> tuple[dict[str, Any], dict[str, Source]]:
    """Each setting's value from the last source that has one, and that source."""
    typed, preset = request.typed, _preset(request, saved)
    inherited = _without(saved.values, typed)
    parts = {name: inherited.get(name) or "" for name in ("alg", "env", "network", "wrapper")}
    plugins.require_named(saved.path, **parts)
    chosen = preset | inherited | typed
    alg, game = learner_name(chosen), names.resolve(chosen.get("env", Config.env))

    file = _applicable_file(request)
    if not builds_on(alg, learner_name({"alg": alg} | preset | file)):
        personal = [name for name, each in own_settings(alg).items() if not each.portable]
        preset, file = _without(preset, personal), _without(file, personal)
    layers = [
        (Source.DEFAULT, read_preset(alg) if alg in ALGORITHMS else published_settings(alg)),
        (Source.PRESET, preset),
        (saved.source, saved.values),
        (Source.FILE, file),
        (Source.FLAG, request.flags),
    ]
    values: dict[str, Any] = {"reward_transform": usual_transform(game)}
    sources: dict[str, Source] = {}
    for source, layer in layers:
        if source is not saved.source:  # saved settings are spelled out already
            layer = spelled_out(layer, game.atari, values["reward_transform"])
        values |= layer
        sources |= dict.fromkeys(layer, source)
    return values | {"alg": alg, "preset": chosen.get("preset")}, sources


def _preset(request: Request, saved: Saved) -> dict[str, Any]:
    name, file = request.typed.get("preset"), request.file
    if name is None:  # an agent or a run may have outlived its preset
        name = saved.values.get("preset")
        return read_preset(name) if name and name in preset_names() else {}
    # A run's own file says everything, so a preset that has changed since must add nothing to it.
    complete = file.keys() >= _ALWAYS_SAVED and file.get("preset") == name
    return {} if complete else read_preset(name)


def _applicable_file(request: Request) -> dict[str, Any]:
    """Without what holds only for the file's own game, if the flags choose another."""
    file, flags = request.file, request.flags
    if "env" not in file:
        return dict(file)
    before, now = (spelled_out(each, False, "none") for each in (file, flags))
    other_game = any(now[key] != before.get(key) for key in now.keys() & {"env", "wrapper", "ram"})
    return _without(file, [*flags.keys() & {"env"}, *["observation_layout"] * other_game])


def _fit_game(config: Config, typed: Collection[str]) -> tuple[Config, Spaces]:
    """Fill in the defaults that depend on what the game shows."""
    config, spaces = describe_game(config, typed, takes_images=config.unrolls)
    if not _is_chosen(config, "network"):
        config = fit_network(config, spaces)
    if (games := len(spaces.own_actions)) and not _is_chosen(config, "num_env"):
        config = dataclasses.replace(config, num_env=games * math.ceil(config.num_env / games))
    return _fit_critic(config, typed), spaces


def _is_chosen(config: Config, name: str) -> bool:
    """Whether its value is meant for this very run, rather than being a general default."""
    return config.sources.get(name, Source.DEFAULT) not in (Source.DEFAULT, Source.PRESET)


def _without(settings: Mapping[str, Any], left_out: Collection[str]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name not in left_out}


def load_plugins(flags: Mapping[str, Any]) -> None:
    """Import the parts that the user has named. From then on a file may name them too."""
    for key, declared in settings_for().items():
        parts = (flags.get(key) or "").split(",") if declared.plugins else []
        for name in filter(plugins.is_plugin, parts):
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


def _fit_critic(config: Config, typed: Collection[str]) -> Config:
    """A preset's categorical critic gives way to the scalar one, for raw rewards or its flags."""
    if _is_chosen(config, "value_head") or not config.preset or not config.offers("value_head"):
        return config
    declared = config.declared()
    wanted = {declared[name].when.get("value_head") for name in typed if name in declared}
    raw = config.reward_transform == "none"
    if ("scalar",) in wanted or (raw and ("categorical",) not in wanted):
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

    def saved_settings(self, pixels: bool, with_unset: bool = False) -> dict[str, Any]:
        return (super().saved_settings(pixels, True) if with_unset else {}) | dict(self.saved)


def saved_config(values: Mapping[str, object], source: str) -> Config:
    """The `Config` of a checkpoint, checked as strictly as one that was typed. Imports nothing."""
    alg = settings_for()["alg"].parse(values.get("alg", Config.alg))
    if alg in ALGORITHM_ALIASES:
        raise BadInput(f"{source}: {alg} is not an algorithm's own name.")
    values = migrate_saved(values)
    if plugins.is_named(alg):
        alg = learner_name(values)
        parsed = parse_settings({**values, "alg": alg}, source, own_settings(alg))
        config: Config = find_learner(alg).Settings(**parsed)
        return config
    common = {name: value for name, value in values.items() if name in Config.declared()}
    return _UnloadedSettings(**parse_settings(common, source, Config.declared()), saved=values)
