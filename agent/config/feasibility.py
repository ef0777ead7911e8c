"""Refusing, before any work, settings that are each in range but impossible together."""

from agent import plugins
from agent.config.learners import ALGORITHMS, find_learner, graph_of, learner_of
from agent.config.settings import Config
from agent.config.trackers import tracker_names
from agent.errors import BadInput
from agent.machine import usable_memory
from envs.names import title
from envs.protocol import Spaces
from envs.scores import without_human_score

MAX_ROLLOUT_STEPS = 1 << 20
MAX_KEPT = 10_000
_GIGABYTE = 1e9
_SIZES = ("buffer_size", "batch_size", "num_env", "nsteps", "frame_size", "directions")


def memory_bytes(config: Config, spaces: Spaces) -> int:
    """A rough estimate of what grows with the settings."""
    learner = learner_of(config)
    parts = learner.large_parts(config, spaces)
    return int(learner.working_memory(config, spaces) + sum(parts.values()))


def check_network(config: Config, spaces: Spaces) -> None:
    if (weights := graph_of(config, spaces).weight_count) > config.max_weights:
        raise BadInput(
            f"network {config.network} would have {weights:,} weights on these observations; "
            f"the limit is {config.max_weights:,}. Lower frame_size, or choose a smaller network."
        )


def check_training(config: Config, spaces: Spaces) -> None:
    if config.num_timesteps == 0:
        raise BadInput(
            "num_timesteps must be at least 1, except to --play the agent of --load_path."
        )
    if not config.recurrent and graph_of(config, spaces).memory_sizes:
        able = " or ".join(alg for alg in ALGORITHMS if find_learner(alg).Settings.recurrent)
        raise BadInput(
            f"{config.alg} cannot train the recurrent network {config.network}: "
            f"use --alg {able} with it, or a feed-forward network."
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
            f"few for the {config.envs_at_once:,} games that are played at once."
        )
    if config.keep_every and config.num_timesteps > MAX_KEPT * config.keep_every:
        raise BadInput(f"a run keeps at most {MAX_KEPT:,} agents: raise keep_every.")
    with plugins.blaming_if_plugin(config.alg):
        learner_of(config).check_settings(config, spaces)
    check_network(config, spaces)
    _check_ray(config)
    tracker_names(config.track)
    if (batch := config.num_env * config.nsteps) > MAX_ROLLOUT_STEPS:
        raise BadInput(f"num_env x nsteps is {batch:,}; the limit is {MAX_ROLLOUT_STEPS:,}.")
    needed, usable = memory_bytes(config, spaces), usable_memory()
    if needed > usable:
        raise BadInput(
            f"these settings need about {needed / _GIGABYTE:.1f} GB of memory and the limit here "
            f"is {usable / _GIGABYTE:.1f} GB. "
            f"Lower {' or '.join(name for name in _SIZES if config.uses(name, spaces.pixels))}."
        )


def _check_ray(config: Config) -> None:
    if config.ray_workers and not config.ray_address:
        raise BadInput("ray_workers needs --ray_address.")
    if config.ray_address and config.save_video_interval:
        raise BadInput(
            "save_video_interval cannot record games that run on Ray: use evaluate --video."
        )
