"""Values that change over a run."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class InverseLinearTimeDecay:
    """Falls in a straight line from `initial` to 0 at `duration`, and stays there."""

    initial: float
    duration: float = 1.0

    def __call__(self, time: float) -> float:
        return self.initial * max(0.0, 1 - time / self.duration)


def schedule(name: str, initial: float) -> Callable[[float], float]:
    """The value as a function of progress, which goes from 0 to 1 over a run."""
    return InverseLinearTimeDecay(initial) if name == "linear" else lambda _: initial
