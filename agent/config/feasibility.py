"""Refusing, before any work, settings that are each in range but impossible together."""

import math

from agent.config.learners import LEARNERS
from agent.config.machine import usable_memory
from agent.config.resolve import companions
from agent.config.settings import Config
from envs.errors import BadInput
from envs.protocol import Spaces

MAX_ROLLOUT_STEPS = 1 << 20
MAX_WEIGHTS = 100_000_000
MAX_FACTOR_WIDTH = 8192
MAX_TRIALS = 1 << 17
MAX_SEARCHED_WEIGHTS = 1 << 20
_GIGABYTE = 1e9
_BYTES_A_GAME = 3_000_000


def check_network(config: Config, spaces: Spaces) -> None:
    limit = MAX_WEIGHTS if config.learner.unrolls else MAX_SEARCHED_WEIGHTS
    if (weights := _weight_count(config, spaces)) > limit:
        raise BadInput(
            f"network {config.network} would have {weights:,} weights on these observations; "
            f"the limit is {limit:,}. Lower frame_size, or choose a smaller network."
        )


def check_training(config: Config, spaces: Spaces) -> None:
    if config.num_timesteps == 0:
        raise BadInput(
            "num_timesteps must be at least 1, except to --play the agent of --load_path."
        )
    recurrent = config.architecture.lstm_units > 0
    if recurrent and not config.learner.recurrent:
        able = " or ".join(alg for alg, learner in LEARNERS.items() if learner.recurrent)
        raise BadInput(
            f"{config.alg} cannot train the recurrent network {config.network}: "
            f"use --alg {able} with it, or a feed-forward network."
        )
    if not config.learner.unrolls and spaces.pixels:
        raise BadInput(f"{config.alg} needs a vector observation: on Atari, --ram.")
    if config.learner.model == "feudal" and config.decoder and not spaces.pixels:
        raise BadInput(f"the decoder draws frames, and {config.game_title} gives a vector.")
    check_network(config, spaces)
    _check_combinations(config, spaces)
    others = companions(config)
    for other, its_spaces in others:
        if its_spaces.pixels and not spaces.pixels:
            raise BadInput(
                f"{other.game_title} has frames, and the network is chosen for --env: "
                f"make that the --env, and {config.game_title} one of meta_tasks."
            )
        check_training(other, its_spaces)
    batch = config.num_env * config.nsteps
    if batch > MAX_ROLLOUT_STEPS:
        raise BadInput(f"num_env x nsteps is {batch:,}; the limit is {MAX_ROLLOUT_STEPS:,}.")
    if config.alg == "ppo":
        units, what = (config.num_env, "num_env") if recurrent else (batch, "num_env x nsteps")
        if units % config.nminibatches:
            raise BadInput(f"nminibatches ({config.nminibatches}) must divide {what} ({units}).")
    if config.alg == "acktr" and (width := max(_factor_widths(config, spaces))) > MAX_FACTOR_WIDTH:
        raise BadInput(
            f"K-FAC would need {factor_bytes(config, spaces) / _GIGABYTE:.1f} GB of memory, for a "
            f"factor {width:,} wide; the limit is {MAX_FACTOR_WIDTH:,}. "
            "Lower --frame_size, or use a smaller network or --alg ppo."
        )
    needed = sum(memory_bytes(*each) for each in [(config, spaces), *others])
    usable = usable_memory()
    sizes = ("buffer_size", "batch_size", "num_env", "nsteps", "frame_size", "directions")
    if needed > usable:
        raise BadInput(
            f"these settings need about {needed / _GIGABYTE:.1f} GB of memory and the limit here "
            f"is {usable / _GIGABYTE:.1f} GB. "
            f"Lower {' or '.join(name for name in sizes if config.uses(name, spaces.pixels))}."
        )


def _check_combinations(config: Config, spaces: Spaces) -> None:
    """Each rule belongs to a setting, and counts only where that applies."""
    rules = {
        "buffer_size": (
            config.buffer_size >= config.num_env * (config.frame_stack + config.return_steps + 1),
            "must be at least num_env x (frame_stack + return_steps + 1)",
        ),
        "horizon": (config.horizon <= config.nsteps, "must not exceed nsteps"),
        "absolute_goals": (config.decoder or not config.absolute_goals, "needs --decoder"),
        "objective": (
            not (config.objective and config.meta_tasks),
            "is frozen, while meta_tasks learns one: give one of the two",
        ),
        "save_objective": (config.meta_tasks or not config.save_objective, "needs --meta_tasks"),
        "top_directions": (
            (config.top_directions or 0) <= config.directions,
            "must not exceed directions",
        ),
        "directions": (
            config.trial_count <= MAX_TRIALS,
            f"x population must not exceed {MAX_TRIALS // 2:,}",
        ),
        "ray_workers": (config.ray_address or not config.ray_workers, "needs --ray_address"),
        "save_video_interval": (
            not (config.ray_address and config.save_video_interval),
            "cannot film games that run on Ray: use evaluate --video",
        ),
    }
    for name, (holds, complaint) in rules.items():
        if config.uses(name, spaces.pixels) and not holds:
            raise BadInput(f"{name} {complaint}.")


def replay_bytes(config: Config, spaces: Spaces) -> int:
    """One frame a step, and 11 bytes for its action, reward and flags."""
    frame = math.prod(spaces.frame_shape) * spaces.observation_dtype.itemsize
    return config.buffer_size * (frame + 11)


def factor_bytes(config: Config, spaces: Spaces) -> int:
    """Each factor, its inverse, a measurement for each group, and as much again to work in."""
    copies = 2 * (2 + config.group_count)
    return 4 * copies * sum(width**2 for width in _factor_widths(config, spaces))


def _factor_widths(config: Config, spaces: Spaces) -> list[int]:
    sizes = list(config.architecture.torso_sizes(spaces).values())
    head_inputs = config.architecture.torso_width(spaces) + 1
    widths = [width for size in sizes for width in (size.fan_in + 1, size.fan_out)]
    return [*widths * config.architecture.towers, head_inputs, spaces.num_actions, head_inputs, 1]


def _weight_count(config: Config, spaces: Spaces) -> int:
    sizes = config.architecture.torso_sizes(spaces).values()
    count = config.architecture.towers * sum(size.fan_in * size.fan_out for size in sizes)
    width = config.architecture.torso_width(spaces)
    if config.learner.model != "feudal":
        return count + width * spaces.num_actions
    worker, latent = spaces.num_actions * config.goal_embedding, config.latent_size
    count += 4 * worker * (width + worker) + latent * (width + 9 * latent)
    return count + config.decoder * latent * math.prod(spaces.frame_shape)


def memory_bytes(config: Config, spaces: Spaces) -> int:
    """A rough estimate of what grows with the settings."""
    observation = math.prod(spaces.observation_shape)
    if not config.learner.unrolls:
        return 8 * config.trial_count * (_weight_count(config, spaces) + 3 * observation)
    sizes = config.architecture.torso_sizes(spaces).values()
    activations = sum(math.prod(size.output_shape) for size in sizes)
    rollout = config.num_env * (config.nsteps + 1)
    batch = {"ppo": rollout // config.nminibatches, "dqn": 2 * config.batch_size}.get(
        config.alg, rollout
    )
    if config.learner.model == "feudal":
        activations += 3 * config.horizon * config.latent_size
    total = 3 * rollout * observation * spaces.observation_dtype.itemsize
    total += 4 * batch * (observation + 3 * activations)
    total += 4 * _weight_count(config, spaces) * (6 + config.group_count)
    total += _BYTES_A_GAME * config.num_env * config.atari
    if config.alg == "acktr":
        total += factor_bytes(config, spaces)
    if config.alg == "dqn":
        total += replay_bytes(config, spaces)
    return total
