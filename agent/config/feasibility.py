"""Refusing, before any work starts, settings that are valid one by one but impossible together."""

import importlib.util

from agent import plugins
from agent.config.learners import learner_of
from agent.config.settings import Config
from agent.errors import BadInput, suggestion
from agent.machine import usable_memory
from envs.names import title
from envs.protocol import Spaces, split_list
from envs.scores import without_human_score

MAX_ROLLOUT_STEPS = 1 << 20
MAX_KEPT = 10_000
TRACKERS = ("mlflow", "wandb")  # each is also the name of a Python module and of a pip extra
_SIZES = ("buffer_size", "batch_size", "num_env", "nsteps", "frame_size", "directions")


def memory_bytes(config: Config, spaces: Spaces) -> int:
    """The learner's estimate of its memory use, not counting Python and TensorFlow themselves."""
    return sum(learner_of(config).memory_needs(config, spaces).values())


def check_training(config: Config, spaces: Spaces) -> None:
    if config.num_timesteps == 0:
        raise BadInput(
            "num_timesteps must be at least 1, except to --play the agent of --load_path."
        )
    if games := len(spaces.own_actions):
        if not config.several_games:
            raise BadInput(
                f"{config.alg} trains on one game: use --alg a2c, acktr or ppo for several."
            )
        if config.num_env % games:
            raise BadInput(f"num_env ({config.num_env}) must be a multiple of the {games} games.")
        if config.stop_score is not None and (odd := without_human_score(config.games)):
            raise BadInput(
                f"stop_score needs one scale for all the games, and {title(odd[0])} has no human "
                "score. Leave --stop_score out, or stop the run from a callback."
            )
    if config.step_limit and config.step_limit < config.envs_at_once:
        raise BadInput(
            f"atari100k allows no step past num_timesteps ({config.step_limit:,}), which is too "
            f"few for the {config.envs_at_once:,} environments that run at once."
        )
    if config.step_limit and config.minutes:
        raise BadInput("atari100k is a benchmark with a budget of steps: leave --minutes out.")
    # With `minutes`, the budget is not known yet, and the run is checked again once it is.
    if (
        config.keep_every
        and config.num_timesteps > MAX_KEPT * config.keep_every
        and not config.minutes
    ):
        raise BadInput(f"a run keeps at most {MAX_KEPT:,} agents: raise keep_every.")
    with plugins.blaming_if_plugin(config.alg):
        learner_of(config).check_settings(config, spaces)
    if config.ray_workers and not config.ray_address:
        raise BadInput("ray_workers needs --ray_address.")
    if config.ray_address and config.save_video_interval:
        raise BadInput("save_video_interval cannot record on Ray: use `evaluate --video FILE`.")
    tracker_names(config.track)
    if (batch := config.num_env * config.nsteps) > MAX_ROLLOUT_STEPS:
        raise BadInput(f"num_env x nsteps is {batch:,}; the limit is {MAX_ROLLOUT_STEPS:,}.")
    needed, usable = memory_bytes(config, spaces), usable_memory()
    if needed > usable:
        raise BadInput(
            f"these settings need about {needed / 1e9:.1f} GB of memory and the limit here "
            f"is {usable / 1e9:.1f} GB. "
            f"Lower {' or '.join(name for name in _SIZES if config.uses(name, spaces.pixels))}."
        )


def tracker_names(track: str | None) -> list[str]:
    """The trackers that `--track` lists. Refuses one that is unknown or not installed."""
    names = list(dict.fromkeys(name.lower() for name in split_list(track)))
    for name in names:
        if name not in TRACKERS:
            raise BadInput(
                f"track takes {' or '.join(TRACKERS)}, or both with a comma, not {name!r}."
                f"{suggestion(name, TRACKERS)} TensorBoard's events are always written."
            )
        spec = importlib.util.find_spec(name)
        if not spec or not spec.origin:  # a mere folder named wandb has a spec but no origin
            raise BadInput(f'--track {name} needs the extra `{name}`: pip install ".[{name}]"')
    return names
