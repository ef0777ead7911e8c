"""Variations on the network of `--preset best`."""

import functools
from typing import Any

import numpy as np

from agent.api import Builder, Features, Tensor, tf
from agent.networks.heads import SMALL_GAIN, add_categorical_critic
from agent.networks.tilted_head import bin_offsets
from agent.ops.critics import expected_value, value_bins

_PARTS = ("UP", "DOWN", "LEFT", "RIGHT", "FIRE")
_STEP_PLACES = (-2, 2, 6, 10, 15, 21)  # in bins above the middle one, when there are 101


def torso(config: Any, nn: Builder, x: Features) -> Features:
    stride = x.shape[0] // 21
    x = nn.relu(nn.pool(nn.conv(x, config.filters1, 2 * stride, stride), 2))
    x = nn.relu(nn.pool(nn.conv(nn.coordinates(x), config.filters2, 3, padding="same"), 2))
    for _ in range(config.residuals):
        x = nn.relu(x + nn.conv(x, config.filters2, 3, padding="same", gain=0.5))
    x = nn.conv(x, config.filters3, 3, padding="same")
    x = nn.relu(nn.pool(x, 2, padding="same") if config.sharp else nn.pool(x, 3, stride=1))
    x = nn.relu(nn.norm(nn.dense(x, config.hidden), learned=False))
    gate = nn.relu(nn.norm(nn.dense(x, config.gated), learned=False))
    return gate * nn.norm(nn.dense(x, config.gated), learned=False)


def shapes_of(config: Any) -> np.ndarray:
    """What an action may add to the logits, [shapes, bins]: a tilt, and perhaps some steps."""
    offsets = bin_offsets(config.value_bins) * 100 / (config.value_bins - 1)
    steps = [2 * np.tanh((offsets - place) / 3) for place in _STEP_PLACES * config.own_shapes]
    return np.array([offsets, *steps], np.float32)


def action_logits(untilted: Tensor, amounts: Tensor, shapes: np.ndarray) -> Tensor:
    """Every action's logits [..., A, bins], from [..., bins] and [..., A, shapes]."""
    return untilted[..., None, :] + tf.tensordot(amounts, shapes, 1)


def heads(config: Any, names: list[str], nn: Builder, x: Features, _: Features) -> Features:
    shapes, bins = shapes_of(config), value_bins(config.value_bins, config.value_range)
    mixing = np.eye(len(names))
    if config.shared_parts:
        mixing = np.vstack([mixing, [[part in name for name in names] for part in _PARTS]])
    mixing = 0.1 * (mixing - mixing.mean(axis=1, keepdims=True))

    def distribution(prefix: str, count: int) -> tuple[Features, Features]:
        matrix = np.kron(mixing, np.eye(count)).astype(np.float32)
        raw = nn.dense(x, len(matrix), SMALL_GAIN, f"{prefix}policy")
        shape = (len(names), count)
        amounts = nn.tensorflow(lambda r: tf.reshape(r @ matrix, (-1, *shape)), raw, shape=shape)
        untilted = nn.dense(x, len(bins), SMALL_GAIN, f"{prefix}value")
        nn.start_at(f"{prefix}value/bias", -0.5 * np.abs(shapes[0]))
        nn.head(f"{prefix}amounts", amounts)
        nn.head(f"{prefix}untilted", untilted)
        return untilted, amounts

    def ranking(untilted: Tensor, amounts: Tensor) -> Tensor:
        if not config.own_shapes:
            return amounts[..., 0]
        return expected_value(action_logits(untilted, amounts, shapes), bins)

    untilted, amounts = distribution("", len(shapes))
    nn.head("logits", nn.tensorflow(ranking, untilted, amounts, shape=(len(names),)))
    add_categorical_critic(nn, untilted, bins)
    if config.short_gamma:
        distribution("short_", 1)
    return x


def parts_of(config: Any, names: list[str]) -> tuple[Any, Any]:
    return functools.partial(torso, config), functools.partial(heads, config, names)
