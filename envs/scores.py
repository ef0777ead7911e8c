"""Random and human scores of the 57 standard games, for normalising.

The figures in reference_scores.csv are from Wang et al., "Dueling Network Architectures for Deep
Reinforcement Learning" (ICML 2016), as tabulated in google-deepmind/dqn_zoo: 1 to 30 no-op
starts, no sticky actions, a cap of 108,000 frames.
"""

import csv
import functools
from importlib import resources
from typing import NamedTuple


class Reference(NamedTuple):
    random: float
    human: float

    def normalize(self, score: float) -> float:
        """0 is the random policy and 1 is the human."""
        return (score - self.random) / (self.human - self.random)


@functools.cache
def reference_scores() -> dict[str, Reference]:
    """By ROM name."""
    lines = resources.files("envs").joinpath("reference_scores.csv").read_text().splitlines()
    return {
        row["game"]: Reference(float(row["random"]), float(row["human"]))
        for row in csv.DictReader(lines)
    }
