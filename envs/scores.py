"""Random and human scores of the 57 standard games, for normalising.

The figures in reference_scores.csv are from Wang et al., "Dueling Network Architectures for Deep
Reinforcement Learning" (ICML 2016), as tabulated in google-deepmind/dqn_zoo: 1 to 30 no-op
starts, no sticky actions, a cap of 108,000 frames. The lengths are ours: the median of five random
games, in steps of four frames.
"""

import csv
import functools
from collections.abc import Sequence
from importlib import resources
from typing import NamedTuple

import numpy as np

# Aitchison, Sweetser and Hutter (2023), "Atari-5": the games that best predict the median of all
# 57, each with its weight in that prediction.
SUBSETS = {
    "atari5": {
        "battle_zone": 0.3820,
        "double_dunk": 0.0679,
        "name_this_game": 0.3108,
        "phoenix": 0.1241,
        "qbert": 0.0805,
    },
    "atari10": {
        "battle_zone": 0.1888,
        "double_dunk": 0.0852,
        "name_this_game": 0.1287,
        "phoenix": 0.1643,
        "qbert": 0.0592,
        "amidar": 0.0825,
        "bowling": 0.0559,
        "frostbite": 0.0691,
        "kung_fu_master": 0.0986,
        "riverraid": 0.0486,
    },
}
LOWEST_FITTED_MEDIAN = 0.5  # of the agents to which those weights were fitted


class Reference(NamedTuple):
    random: float
    human: float
    random_length: int = 0

    def normalize(self, score: float) -> float:
        """0 is the random policy and 1 is the human."""
        return (score - self.random) / (self.human - self.random)


@functools.cache
def reference_scores() -> dict[str, Reference]:
    """By ROM name."""
    lines = resources.files("envs").joinpath("reference_scores.csv").read_text().splitlines()
    return {
        row["game"]: Reference(float(row["random"]), float(row["human"]), int(row["random_length"]))
        for row in csv.DictReader(lines)
    }


def estimated_median(subset: str, scores: Sequence[np.ndarray]) -> np.ndarray:
    """Of all 57 games, from human-normalised scores [..., runs] in the order of `SUBSETS`."""
    logs = (np.log1p(100 * np.maximum(game.mean(axis=-1), 0)) for game in scores)
    weights = SUBSETS[subset].values()
    return np.expm1(sum(weight * log for weight, log in zip(weights, logs, strict=True))) / 100


def without_human_score(roms: Sequence[str]) -> list[str]:
    return [rom for rom in roms if rom not in reference_scores()]
