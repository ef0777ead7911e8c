"""Published sets of Atari games, and the random and human scores that normalise their results.

The figures in reference_scores.csv are from Wang et al., "Dueling Network Architectures for Deep
Reinforcement Learning" (ICML 2016), as tabulated in google-deepmind/dqn_zoo: 1 to 30 no-op
starts, no sticky actions, a cap of 108,000 frames. We measured `random_length` ourselves: it is the
median length of five episodes of random play, in steps of four frames.
"""

import csv
import functools
from collections.abc import Sequence
from importlib import resources
from typing import NamedTuple

import numpy as np

# Aitchison, Sweetser and Hutter (2023), "Atari-5": the games that best predict an agent's median
# human-normalised score over all 57 games, each with its weight in that prediction.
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
# The weights in SUBSETS were fitted to agents with at least this median human-normalised score.
LOWEST_FITTED_MEDIAN = 0.5
# The games of Atari 100k: Kaiser et al. (2020), "Model-Based Reinforcement Learning for Atari".
_ATARI_100K = (
    *("alien", "amidar", "assault", "asterix", "bank_heist", "battle_zone", "boxing", "breakout"),
    *("chopper_command", "crazy_climber", "demon_attack", "freeway", "frostbite", "gopher", "hero"),
    *("jamesbond", "kangaroo", "krull", "kung_fu_master", "ms_pacman", "pong", "private_eye"),
    *("qbert", "road_runner", "seaquest", "up_n_down"),
)


class Reference(NamedTuple):
    random: float
    human: float
    random_length: int = 0

    def normalize(self, score: float) -> float:
        """Rescale a score so that random play gets 0 and the human player gets 1."""
        return (score - self.random) / (self.human - self.random)


@functools.cache
def reference_scores() -> dict[str, Reference]:
    """The random and human scores of the 57 standard games, by ROM name."""
    lines = resources.files("envs").joinpath("reference_scores.csv").read_text().splitlines()
    return {
        row["game"]: Reference(float(row["random"]), float(row["human"]), int(row["random_length"]))
        for row in csv.DictReader(lines)
    }


def game_sets() -> dict[str, tuple[str, ...]]:
    subsets = {name: tuple(games) for name, games in SUBSETS.items()}
    return subsets | {"atari100k": _ATARI_100K, "atari57": tuple(reference_scores())}


def estimated_median(subset: str, scores: Sequence[np.ndarray]) -> np.ndarray:
    """Predict the median human-normalised score over all 57 games from a subset of them.

    `scores` has an array [..., runs] of human-normalised scores for each game in `SUBSETS[subset]`.
    """
    logs = (np.log1p(100 * np.maximum(game.mean(axis=-1), 0)) for game in scores)
    weights = SUBSETS[subset].values()
    return np.expm1(sum(weight * log for weight, log in zip(weights, logs, strict=True))) / 100


def without_human_score(roms: Sequence[str]) -> list[str]:
    return [rom for rom in roms if rom not in reference_scores()]
