"""The settings that say what is played, under which protocol, and what the agent sees."""
# ruff: noqa: E501

import dataclasses
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

from agent import plugins
from agent.config.schema import keyword, setting, settings_of
from agent.errors import BadInput
from envs import names
from envs.making import describe
from envs.protocol import LAYOUTS, MAX_STACK, GameSpec, Spaces, split_list

MAX_FRAMES = 10_000_000
MAX_LIST = 64
REWARD_SHORTHANDS = {"clip_rewards": "sign", "root_rewards": "root"}
_ATARI, _PIXELS = ("atari",), ("pixels",)

_BASELINES = {
    "sticky": 0.0,
    "noop_max": 30,
    "fire_reset": True,
    "terminal_on_life_loss": True,
    "full_action_space": False,
    "frame_skip": 4,
    "max_frames": 108_000,
}
_DOPAMINE = _BASELINES | {
    "sticky": 0.25,
    "noop_max": 0,
    "fire_reset": False,
    "terminal_on_life_loss": False,
}

PROTOCOLS: dict[str, dict[str, Any]] = {
    "baselines": _BASELINES,
    # Machado et al., "Revisiting the Arcade Learning Environment" (2018).
    "machado": _DOPAMINE | {"full_action_space": True, "frame_skip": 5, "max_frames": 18_000},
    # From github.com/google/dopamine: "dopamine" follows dqn.gin, and "atari100k" labs/atari_100k.
    "dopamine": _DOPAMINE,
    "atari100k": _BASELINES | {"fire_reset": False, "num_timesteps": 100_000},
}


@dataclass(frozen=True)
class GameSettings:
    # The default for `observation_layout`, such as "vector". With None, the array's shape decides.
    default_layout: ClassVar[str | None] = None

    # fmt: off
    env: str = setting("pong", "an Atari game in any usual spelling, several as A+B for one agent, a Gymnasium id, or module:function")
    protocol: str | None = setting(None, "a published protocol; a setting that you give as well overrides it", choices=tuple(PROTOCOLS), only=_ATARI)
    mode: int | None = setting(None, "one of the game's modes, as ALE numbers them", 0, 1000, only=_ATARI)
    difficulty: int | None = setting(None, "one of the game's difficulties, as ALE numbers them", 0, 1000, only=_ATARI)
    sticky: float = setting(GameSpec.sticky, "chance that a frame repeats the last action; v0 and v5 ids give 0.25", 0, 1, only=_ATARI)
    noop_max: int = setting(GameSpec.noop_max, "an episode starts with 1 to this many no-op frames", 0, 1000, only=_ATARI)
    fire_reset: bool = setting(GameSpec.fire_reset, "press FIRE at the start and after a lost life", only=_ATARI)
    terminal_on_life_loss: bool = setting(GameSpec.terminal_on_life_loss, "the learner treats a lost life as the end of an episode", only=_ATARI)
    full_action_space: bool = setting(GameSpec.full_action_space, "all 18 actions instead of the game's own", only=_ATARI)
    frame_skip: int = setting(GameSpec.frame_skip, "frames for which each action is repeated", 1, 60, only=_ATARI)
    max_frames: int = setting(GameSpec.max_frames, "an episode is truncated after this many frames (outside Atari: steps)", 1, MAX_FRAMES)
    ram: bool = setting(GameSpec.ram, "observe the console's 128 bytes of RAM instead of its screen", only=_ATARI, shapes=True)
    flicker: float = setting(GameSpec.flicker, "chance that a frame is blanked before the agent sees it", 0, 1, only=_PIXELS)
    frame_size: int = setting(GameSpec.frame_size, "side of the square that frames are resized to", 8, 256, only=_PIXELS, shapes=True)
    frame_stack: int = setting(GameSpec.frame_stack, "frames in an observation", 1, MAX_STACK, only=_PIXELS, shapes=True)
    color: bool = setting(GameSpec.color, "the agent also sees the colour of the newest frame", only=_PIXELS, shapes=True)
    reward_transform: str = setting("sign", "learn from the raw reward, its sign (reward clipping, the default on Atari) or its square root; logged scores stay raw", choices=("none", "sign", "root"))
    clip_rewards: bool = setting(True, "short for --reward_transform sign", shorthand=True)
    root_rewards: bool = setting(False, "short for --reward_transform root", shorthand=True)
    wrapper: str | None = setting(None, "Gymnasium wrappers, as module:name, with commas between, or none; logged scores stay raw", plugins=True)
    observation_layout: str | None = setting(None, "how a Gymnasium observation is read; default auto, saved once chosen", choices=("auto", *LAYOUTS))
    log_info: str | None = setting(None, "keys of the environment's info to log in progress.csv, with commas between")
    # fmt: on

    def __post_init__(self) -> None:
        for shorthand, value in reward_shorthands(self.reward_transform).items():
            object.__setattr__(self, shorthand, value)

    @property
    def atari(self) -> bool:
        return names.is_atari(self.env)

    @property
    def games(self) -> list[str]:
        return self.env.split("+") if self.atari else [self.env]

    @property
    def game_title(self) -> str:
        return names.title_of(self.env)

    @property
    def frames_per_step(self) -> int:
        return self.frame_skip if self.atari else 1

    @property
    def step_seconds(self) -> float:
        """How long a step lasts when it is shown in real time."""
        return self.frame_skip / 60 if self.atari else 1 / 30

    def game_spec(self) -> GameSpec:
        shared = (field.name for field in dataclasses.fields(GameSpec) if field.name != "game")
        spec = GameSpec(self.env, **{name: getattr(self, name) for name in shared})
        layout = None if self.observation_layout == "auto" else self.observation_layout
        return dataclasses.replace(spec, ram=self.ram and self.atari, observation_layout=layout)

    def game_plugins(self) -> dict[str, str]:
        """Whichever of `env` and `wrapper` name a user's code, as module:name."""
        named = {"env": self.env, "wrapper": self.wrapper}
        return {key: name for key, name in named.items() if name and plugins.is_plugin(name)}


Settings = TypeVar("Settings", bound=GameSettings)


def spelled_out(settings: Mapping[str, Any], atari: bool, transform: str) -> dict[str, Any]:
    """Add the settings that an id such as Pong-v0, `protocol` or `clip_rewards` implies.

    A protocol (a named set of rules in `PROTOCOLS`) overrides the id, and an explicit setting
    overrides both. `transform` is the `reward_transform` that was in force before these settings.
    """
    implied: dict[str, Any] = {}
    own = dict(settings)
    if "env" in own:
        name = names.resolve(own["env"])
        implied, own["env"] = settings_of_id(name), name.game
    if atari and "protocol" in own:
        implied |= PROTOCOLS[own["protocol"]]
    if own.keys() & REWARD_SHORTHANDS:
        own["reward_transform"] = _transform_meant(own, transform)
    for key in own.keys() & {"wrapper", "log_info"}:
        own[key] = _tidy_list(key, own[key])
    if keyword(own.get("wrapper") or "") == "none":
        own["wrapper"] = None
    return implied | own


def _transform_meant(settings: Mapping[str, Any], before: str) -> str:
    """The `reward_transform` that results from applying `clip_rewards` and `root_rewards`.

    `before` is the transform so far. Switching it off, as in clip_rewards=false, gives "none".
    """
    turned = {kind: settings[name] for name, kind in REWARD_SHORTHANDS.items() if name in settings}
    chosen = {kind for kind, on in turned.items() if on}
    chosen |= {settings["reward_transform"]} if "reward_transform" in settings else set()
    if len(chosen) > 1 or not all(turned.get(kind, True) for kind in chosen):
        given = " and ".join(
            name for name in ("reward_transform", *REWARD_SHORTHANDS) if name in settings
        )
        raise BadInput(f"{given} contradict each other: give reward_transform alone.")
    return chosen.pop() if chosen else "none" if before in turned else before


def reward_shorthands(transform: object) -> dict[str, bool]:
    return {name: transform == kind for name, kind in REWARD_SHORTHANDS.items()}


def usual_transform(name: names.GameName) -> str:
    return "sign" if name.atari else "none"


def settings_of_id(name: names.GameName) -> dict[str, Any]:
    """What an id such as Pong-ram-v0 implies for `sticky` and `ram`. Pong implies nothing."""
    sticky = {} if name.sticky is None else {"sticky": name.sticky}
    return sticky | ({"ram": True} if name.ram else {})


def _tidy_list(key: str, text: str) -> str:
    items = split_list(text)
    if not 1 <= len(items) <= MAX_LIST:
        raise BadInput(f"{key} must list 1 to {MAX_LIST} names, with commas between.")
    if key == "log_info":
        if odd := [item for item in items if not re.fullmatch(r"[\w./ -]{1,100}", item)]:
            raise BadInput(f"log_info: {odd[0][:60]!r}: a key may hold letters, digits and _./-.")
        items = tuple(dict.fromkeys(items))
    return ",".join(items)


def describe_game(settings: Settings, given: Collection[str] = ()) -> tuple[Settings, Spaces]:
    """Load the environment, and set `observation_layout`, `frame_stack` and `color` to fit it.

    `given` names the settings that the user chose. If one of their values conflicts
    with the environment, `BadInput` is raised.
    """
    spec = settings.game_spec()
    if spec.plain_atari and spec.observation_layout:
        raise BadInput("observation_layout applies to an Atari game only under a --wrapper.")
    if not (spec.plain_atari or spec.observation_layout):
        spec = dataclasses.replace(spec, observation_layout=settings.default_layout)
    spaces = describe(spec)
    depth = spaces.depth if spaces.pixels else settings.frame_stack
    if depth != settings.frame_stack and "frame_stack" in given:
        raise BadInput(f"{spec.label} stacks {depth} frames itself: leave frame_stack out.")
    if spec.color and spaces.pixels and not spaces.color and "color" in given:
        raise BadInput(f"{spec.label} gives grey or stacked frames: leave color out.")
    shown: dict[str, Any] = {"frame_stack": depth, "color": spaces.color}
    return dataclasses.replace(settings, observation_layout=spaces.layout, **shown), spaces


def evaluation_settings(
    saved: Settings, given: Mapping[str, Any], warn: Callable[[str], None]
) -> Settings:
    """The settings under which a saved agent plays: its own, changed by the flags in `given`."""
    for key, name in saved.game_plugins().items():
        if key not in given:
            raise BadInput(
                f"this agent's {'game' if key == 'env' else key}, {name!r}, imports a Python "
                "module, which a file alone may not ask for. "
                f"If you trust it, name it with --{key} as well"
                + ("." if key == "env" else "; or go without, with --wrapper none.")
            )
    declared = settings_of(GameSettings)
    changes: dict[str, Any] = {"env": saved.env}
    changes |= spelled_out(given, saved.atari, saved.reward_transform)
    if changes["env"] != saved.env:
        if not saved.atari or changes["env"] not in names.atari_games():
            raise BadInput(f"this agent plays {saved.game_title}, not {given['env']}.")
        changes = {"mode": None, "difficulty": None} | changes  # they differ from game to game
    if changes.get("ram", saved.ram) != saved.ram:
        raise BadInput(f"this agent plays {saved.game_title} from its screen, not from RAM.")
    if changes.pop("observation_layout", "auto") not in ("auto", saved.observation_layout):
        raise BadInput(
            "an agent keeps the layout that it was trained with: drop --observation_layout."
        )
    for key in given:
        if "atari" in declared[key].only and not saved.atari:
            raise BadInput(f"{key} applies to Atari games, not to {saved.game_title}.")
    if changes.pop("full_action_space", saved.full_action_space) != saved.full_action_space:
        own = "the full action set" if saved.full_action_space else "the game's own actions"
        warn(f"this agent keeps {own}, unlike the {given['protocol']} protocol.")
    changes = {key: value for key, value in changes.items() if key in declared}
    return dataclasses.replace(saved, log_info=None, **changes)
