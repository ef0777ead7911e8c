"""Reads a run's game and settings, without importing any plug-in that the settings name."""

import dataclasses
import re
import tomllib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agent.analysis.readers.folders import LogFolder
from agent.analysis.readers.scores import ScoreLog, heading_field
from agent.analysis.readers.text import read_text
from agent.config.learners import settings_for
from agent.config.schema import keyword
from agent.errors import BadInput
from agent.storage.directory import CONFIG
from agent.storage.identity import Identity
from envs import names
from envs.protocol import GameSpec
from envs.scores import Reference, reference_scores

UNNAMED = "unnamed game"
RULES = (  # the protocol: the settings that decide what a score means
    "sticky",
    "noop_max",
    "fire_reset",
    "terminal_on_life_loss",
    "flicker",
    "full_action_space",
    "frame_skip",
    "max_frames",
)
VARIANT = ("mode", "difficulty")  # protocol settings that choose a variant of the game
_NOT_OF_THE_METHOD = ("env", "seed", "origin", "fine_tuned")
_CLEANRL_NOT_OF_THE_METHOD = re.compile(
    r"env_id|exp_name|seed|cuda|track|capture_video|torch_deterministic|\w+_model|(wandb|hf)_\w+"
)


@dataclass(frozen=True)
class RunConfig:
    env: str  # a ROM name, or the id of an environment outside Atari
    # The game's rules (RULES and VARIANT). For other trainers, inferred from the environment's id.
    protocol: Mapping[str, Any]
    ours: bool = False  # whether atari-agent trained the run, rather than another trainer
    method: str | None = None  # the name of the preset, the algorithm or CleanRL's experiment
    seed: int | None = None
    traits: Mapping[str, Any] = field(default_factory=dict)  # the settings that affect learning
    unsaved: Collection[str] = ()  # settings missing from config.toml, so at their defaults
    origin: str | None = None  # the agent whose weights the run began with
    stops_at_score: bool = False
    game_count: int = 1  # how many games the agent trained on; `env` is one of them

    def for_each_game(self) -> list["RunConfig"]:
        """Splits a run on several games into one config for each, with its share of the steps."""
        roms = self.env.split("+")
        traits = {**self.traits, "trained_on": names.title(self.env)}
        if isinstance(budget := traits.get("num_timesteps"), int):
            traits["num_timesteps"] = budget // len(roms)
        return [
            dataclasses.replace(self, env=rom, traits=traits, game_count=len(roms)) for rom in roms
        ]

    @property
    def atari(self) -> bool:
        return self.env in names.atari_games()

    @property
    def game_title(self) -> str:
        return names.title(self.env) if self.atari else self.env

    @property
    def frames_per_step(self) -> int:
        return self.protocol["frame_skip"] if self.atari else 1

    @property
    def reference(self) -> Reference | None:
        """Random and human scores, which hold for a game's usual mode and difficulty only."""
        usual = not any(self.protocol[name] for name in VARIANT)
        return reference_scores().get(self.env) if usual else None

    def stated(self, name: str) -> Any:
        return None if name in self.unsaved else self.traits.get(name)


def config_of(folder: LogFolder, log: ScoreLog, env: str | None) -> RunConfig:
    """The game and settings of the run in `folder`. `env` is used if its logs name no game."""
    path = folder.path
    if folder.ours or (log.headings and log.steps is not None and (path / CONFIG).exists()):
        return _read_config(path / CONFIG)
    if not log.headings and (config := _cleanrl_config(folder.metrics.events.texts)):
        return config
    env_id = _id_in_headings(path, log.headings) or env or _id_in_path(log.folder)
    env_id = env_id or _id_in_headings(path.parent, folder.headings_above)
    if not env_id and log.headings and len(log.scores):
        raise BadInput(f"the monitor files in {path} do not name their game: give --env.")
    return _config_of_id(env_id or UNNAMED)


def protocol_of(values: Mapping[str, Any], source: object) -> dict[str, Any]:
    protocol = {name: getattr(GameSpec, name) for name in RULES}
    try:
        protocol |= {
            name: settings_for()[name].parse(values[name]) for name in RULES if name in values
        }
    except BadInput as error:
        raise BadInput(f"{source}: {error}") from None
    return protocol | {name: _scalar(values.get(name) or None) for name in VARIANT}


def _read_config(path: Path) -> RunConfig:
    """Read a run's config.toml, allowing unknown settings from later releases or plug-ins."""
    text = read_text(path)
    try:
        values = {keyword(key): _scalar(value) for key, value in tomllib.loads(text).items()}
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} is not valid TOML: {error}.") from None
    if not {"env", "alg"} <= set(values):
        raise BadInput(f"{path} does not name the run's env and alg.")
    identity = Identity.of_directory(path.parent, values)
    return RunConfig(
        env=str(values["env"]),
        protocol=protocol_of(values, path),
        ours=True,
        method=str(values.get("preset") or identity.settings["alg"]),
        seed=values.get("seed", 0),
        traits={"trained_on": None}
        | {
            name: value for name, value in identity.traits.items() if name not in _NOT_OF_THE_METHOD
        },
        unsaved=settings_for().keys() - values.keys(),
        origin=identity.origin or identity.load_path,
        stops_at_score="stop_score" in values,
    )


def _scalar(value: Any) -> Any:
    return value if isinstance(value, str | int | float | None) else str(value)


def _id_in_headings(folder: Path, headings: Sequence[str]) -> str | None:
    found = {heading_field(heading, "env_id", r'[^"\u201d}\n]+') for heading in headings}
    ids = sorted(each for each in found if each and each not in ("null", "None"))
    if len(ids) > 1:
        raise BadInput(f"the monitor files in {folder} mix the games {ids}.")
    return ids[0] if ids else None


def _id_in_path(folder: Path) -> str | None:
    """The game's id in a folder name like PongNoFrameskip-v4_1 (RL Zoo, CleanRL, Tianshou)."""
    for part in reversed(folder.absolute().parts[-4:]):
        if match := re.search(r"(?<![A-Za-z\d-])[A-Z][A-Za-z\d-]*-v\d+", part):
            return match[0]
    return None


def _config_of_id(env_id: str) -> RunConfig:
    try:
        name = names.resolve(env_id)
        game, sticky = name.game, name.sticky or 0.0
        if re.fullmatch(r"[^/]*-v5", env_id):  # no ALE/ prefix: EnvPool, without sticky actions
            sticky = 0.0
    except BadInput:  # an environment that is not installed here can still be reported on
        game, sticky = env_id, 0.0
    return RunConfig(game, protocol_of({"sticky": sticky}, env_id))


def _cleanrl_config(texts: Mapping[str, str]) -> RunConfig | None:
    """A CleanRL run's settings, from the Markdown table that it logs to TensorBoard, or None."""
    table = texts.get("hyperparameters/text_summary") or texts.get("hyperparameters", "")
    values = dict(re.findall(r"^\|(\w+)\|(.*)\|$", table, re.MULTILINE)[1:])
    if "env_id" not in values:
        return None
    return dataclasses.replace(
        _config_of_id(values["env_id"]),
        method=values.get("exp_name"),
        seed=int(values["seed"]) if re.fullmatch(r"[0-9]{1,20}", values.get("seed", "")) else None,
        traits={k: v for k, v in values.items() if not _CLEANRL_NOT_OF_THE_METHOD.fullmatch(k)},
    )
