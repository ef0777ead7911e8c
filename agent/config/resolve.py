"""From what the user asked for to one checked, final `Config`.

A setting takes its value from the last of these sources that has one: the learner's defaults, the
preset, the loaded agent or resumed run, the --config file, and the flags. A few defaults depend on
the environment or the machine, and are filled in last. The `Config` that results is frozen.
"""

import dataclasses
import math
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from agent import plugins
from agent.backend.lazy import tensorflow_defaults
from agent.config.files import preset_names, read_preset
from agent.config.game import describe_game, spelled_out, usual_transform
from agent.config.learners import (
    ALGORITHMS,
    as_condition,
    builds_on,
    find_learner,
    learner_name,
    learners_using,
    own_settings,
    published_settings,
    settings_for,
)
from agent.config.schema import Source, keyword
from agent.config.settings import GAME_TRAITS, Config
from agent.errors import BadInput, advice
from envs import names
from envs.protocol import Spaces

# A file with all these keys is taken for a run's own config.toml: people rarely write them all.
KEYS_OF_A_RUN = {"env", "alg", "seed", "network", "lr", "lrschedule", "save_seconds"}
KEYS_OF_A_RUN |= {"eval_episodes", "max_frames", "standardize_observations"}
_MAX_DEFAULT_THREADS = 8  # batches as small as ours gain nothing from more
_MAX_DEFAULT_GROUPS = 4  # each group of environments adds Python work that cannot be parallel
_MIN_ENVS_PER_GROUP = 4


class Saved(NamedTuple):
    """The settings that come from a loaded agent or a resumed run."""

    source: Source
    path: str
    values: Mapping[str, Any]
    agent: Config | None = None  # with --load_path, the settings that the agent was trained with


_NOTHING_SAVED = Saved(Source.RUN, "", {})


@dataclasses.dataclass(frozen=True)
class Request:
    """What the user asked for: the parsed values of the flags and of the --config file."""

    flags: Mapping[str, Any]
    file: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    cores: int | None = None  # the machine's CPU cores; None leaves threads and workers unset

    @property
    def typed(self) -> dict[str, Any]:
        typed = {**self.file, **self.flags}
        return typed | ({"preset": keyword(typed["preset"])} if "preset" in typed else {})

    def with_flags(self, **flags: Any) -> "Request":
        return dataclasses.replace(self, flags={**self.flags, **flags})

    def respelled(self, name: str, value: Any) -> "Request":
        """Replace a setting's value wherever it was given. None removes the setting."""
        flags, file = (
            _without(each, [name]) | ({name: value} if name in each and value is not None else {})
            for each in (self.flags, self.file)
        )
        return Request(flags, file, self.cores)

    def resolve(self, saved: Saved = _NOTHING_SAVED) -> tuple[Config, Spaces]:
        """The final settings. Loads the environment, whose observations decide some defaults."""
        config, spaces = describe_game(_merge(self, saved), self.typed)
        if saved.agent and set(config.games) <= set(saved.agent.games):
            gentle = config.for_fine_tuning(annealed=saved.agent.lrschedule != "constant")
            gentle = _without(gentle, config.given)
            sources = {**config.sources, **dict.fromkeys(gentle, Source.AGENT)}
            config = dataclasses.replace(config, **gentle, sources=sources)
        config = dataclasses.replace(config, **_dependent_defaults(config, spaces, self.typed))
        if self.cores:
            config = dataclasses.replace(config, **machine_defaults(config, self.cores))

        # It is an error for the user to give a setting that has no effect. The --config file's
        # settings are exempt if a flag overrides its learner, game, network or optimizer.
        reused = self.flags.keys() & self.file.keys() & {"alg", "env", "network", "optimizer"}
        must_apply = config.given & (self.flags if reused else self.typed).keys()
        config = find_learner(config.alg).fit_network(config, spaces, must_apply)
        for name, value in self.typed.items():
            harmless = (name, value) == ("value_network", "shared")
            if name in must_apply and not config.uses(name, spaces.pixels) and not harmless:
                hint = advice(name, config.declared())
                raise BadInput(f"{name} {_why_unused(name, config)}: leave it out.{hint}")
        return config, spaces


def resolve(flags: Mapping[str, Any]) -> tuple[Config, Spaces]:
    """The settings of a new run that has only these flags."""
    load_plugins(flags)
    return Request(flags).resolve()


def load_plugins(flags: Mapping[str, Any]) -> None:
    """Import the user's code that the flags name as module:name, and so mark that code as trusted.

    A checkpoint or a --config file is refused if it names code that has not been marked.
    """
    for key, declared in settings_for().items():
        parts = (flags.get(key) or "").split(",") if declared.plugins else []
        for name in filter(plugins.is_plugin, parts):
            with tensorflow_defaults():  # the user's module may be the first to import TensorFlow
                plugins.load(name.strip())


def _merge(request: Request, saved: Saved) -> Config:
    """Give each setting its value from the last source that has one, and record that source."""
    typed, preset = request.typed, _preset(request, saved)
    inherited = _without(saved.values, typed)
    parts = {name: inherited.get(name) or "" for name in ("alg", "env", "network", "wrapper")}
    plugins.require_named(saved.path, **parts)
    chosen = preset | inherited | typed
    alg, game = learner_name(chosen), names.resolve(chosen.get("env", Config.env))

    file, declared = _applicable_file(request), own_settings(alg)
    if not builds_on(alg, learner_name({"alg": alg} | preset | file)):
        not_portable = [name for name, each in declared.items() if not each.portable]
        preset, file = _without(preset, not_portable), _without(file, not_portable)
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
        # Expand ids, protocols and `clip_rewards`. Saved settings were expanded before saving.
        if source is not saved.source:
            layer = spelled_out(layer, game.atari, values["reward_transform"])
        values |= layer
        sources |= dict.fromkeys(layer, source)
    values |= {"alg": alg, "preset": chosen.get("preset")}
    checked = {
        name: value if value is None else declared[name].parse(value)
        for name, value in values.items()
        if name in declared and not declared[name].shorthand
    }
    config: Config = find_learner(alg).Settings(**checked, sources=sources)
    return config


def _preset(request: Request, saved: Saved) -> dict[str, Any]:
    name, file = request.typed.get("preset"), request.file
    if name is None:  # use the saved agent's or run's preset, if that preset still exists
        name = saved.values.get("preset")
        return read_preset(name) if name and name in preset_names() else {}
    # A run's config.toml lists every setting, so ignore its preset, which could have changed since.
    complete = file.keys() >= KEYS_OF_A_RUN and file.get("preset") == name
    return {} if complete else read_preset(name)


def _applicable_file(request: Request) -> dict[str, Any]:
    """The --config file's settings, without those that the flags have made invalid.

    That is `env` under --env, and `observation_layout` if a flag changes the observations.
    """
    file, flags = request.file, request.flags
    if "env" not in file:
        return dict(file)
    before, now = (spelled_out(each, False, "none") for each in (file, flags))
    left_out = flags.keys() & {"env"}
    if any(now[key] != before.get(key) for key in now.keys() & {"env", "wrapper", "ram"}):
        left_out.add("observation_layout")
    return _without(file, left_out)


def _dependent_defaults(config: Config, spaces: Spaces, typed: Collection[str]) -> dict[str, Any]:
    """Corrections to a default or preset `num_env` and `value_head`, to suit the other settings."""
    values: dict[str, Any] = {}
    if (games := len(spaces.own_actions)) and config.has_default("num_env"):
        values["num_env"] = games * math.ceil(config.num_env / games)
    if config.preset and config.offers("value_head") and config.has_default("value_head"):
        # Replace a preset's categorical value head (a distribution over bins) by a scalar head if
        # the user gave a setting for scalar heads, or if raw rewards could exceed the bins' range.
        declared = config.declared()
        needed = {declared[name].when.get("value_head") for name in typed if name in declared}
        raw = config.reward_transform == "none"
        if ("scalar",) in needed or (raw and ("categorical",) not in needed):
            values["value_head"] = "scalar"
    return values


def machine_defaults(config: Config, cores: int) -> dict[str, Any]:
    """Choose `num_groups`, `threads` and `workers` for a machine with `cores` CPU cores.

    A resumed run keeps its saved `num_groups` and `threads`, because they affect rounding.
    """
    groups = config.num_groups
    if not config.threads and "num_groups" not in config.given:
        possible = min(cores // 2, config.num_env // _MIN_ENVS_PER_GROUP, _MAX_DEFAULT_GROUPS)
        groups = max(groups, possible)
    free_cores = max(1, cores - 1) if config.overlaps else cores  # one core is for the updates
    return {
        "num_groups": groups,
        "threads": config.threads or min(cores, _MAX_DEFAULT_THREADS),
        "workers": min(config.workers or free_cores, config.envs_at_once),
    }


def _why_unused(name: str, config: Config) -> str:
    if not config.offers(name):
        users = ", ".join(learners_using(name)) or "another learner"
        return f"is a setting of {users}, not of {config.alg}"
    declared = config.declared()[name]
    for other, values in declared.when.items():
        if getattr(config, other) not in values:
            return f"goes with {as_condition(other, values)}"
    needs = GAME_TRAITS["atari" if "atari" in declared.only else "pixels"]
    played = f"{config.game_title} from RAM" if config.game_spec().ram else config.game_title
    return f"applies to {needs}, not to {played}"


def _without(settings: Mapping[str, Any], left_out: Collection[str]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name not in left_out}
