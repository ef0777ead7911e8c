"""Refusing, before any work, settings that are each in range but impossible together."""

import math

from agent.config.machine import usable_memory
from agent.config.settings import Config
from envs.errors import BadInput
from envs.protocol import Spaces

MAX_ROLLOUT_STEPS = 1 << 20
MAX_WEIGHTS = 100_000_000
MAX_FACTOR_WIDTH = 8192
_GIGABYTE = 1e9
_BYTES_A_GAME = 3_000_000


def check_network(config: Config, spaces: Spaces) -> None:
    if (weights := _weight_count(config, spaces)) > MAX_WEIGHTS:
        raise BadInput(
            f"network {config.network} would have {weights:,} weights on these observations; "
            f"the limit is {MAX_WEIGHTS:,}. Lower frame_size."
        )


def check_training(config: Config, spaces: Spaces) -> None:
    if config.num_timesteps == 0:
        raise BadInput(
            "num_timesteps must be at least 1, except to --play the agent of --load_path."
        )
    recurrent = config.architecture.lstm_units > 0
    if config.alg == "acktr" and recurrent:
        raise BadInput(
            f"K-FAC has no factors for the recurrent network {config.network}: "
            "use --alg a2c or ppo with it, or a feed-forward network."
        )
    check_network(config, spaces)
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
    needed, usable = _memory_bytes(config, spaces), usable_memory()
    if needed > usable:
        raise BadInput(
            f"these settings need about {needed / _GIGABYTE:.1f} GB of memory and the limit here "
            f"is {usable / _GIGABYTE:.1f} GB. Lower num_env, nsteps or frame_size."
        )


def factor_bytes(config: Config, spaces: Spaces) -> int:
    """Each factor, its inverse, a measurement for each group, and as much again to work in."""
    copies = 2 * (2 + config.group_count)
    return 4 * copies * sum(width**2 for width in _factor_widths(config, spaces))


def _factor_widths(config: Config, spaces: Spaces) -> list[int]:
    sizes = list(config.architecture.torso_sizes(spaces).values())
    head_inputs = sizes[-1].fan_out + 1
    widths = [width for size in sizes for width in (size.fan_in + 1, size.fan_out)]
    return [*widths * config.architecture.towers, head_inputs, spaces.num_actions, head_inputs, 1]


def _weight_count(config: Config, spaces: Spaces) -> int:
    sizes = config.architecture.torso_sizes(spaces).values()
    return config.architecture.towers * sum(size.fan_in * size.fan_out for size in sizes)


def _memory_bytes(config: Config, spaces: Spaces) -> int:
    """A rough estimate of what grows with the settings."""
    observation = math.prod(spaces.observation_shape)
    sizes = config.architecture.torso_sizes(spaces).values()
    activations = sum(math.prod(size.output_shape) for size in sizes)
    rollout = config.num_env * (config.nsteps + 1)
    batch = rollout // config.nminibatches if config.alg == "ppo" else rollout
    total = 3 * rollout * observation * spaces.observation_dtype.itemsize
    total += 4 * batch * (observation + 3 * activations)
    total += 4 * _weight_count(config, spaces) * (6 + config.group_count)
    total += _BYTES_A_GAME * config.num_env * config.atari
    if config.alg == "acktr":
        total += factor_bytes(config, spaces)
    return total
