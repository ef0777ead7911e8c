"""Where the main thread's time goes, for `--profile`.

The main thread waits whenever the others are still working, so its phases add up to the wall time.
"""

import contextlib
import enum
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator


class Phase(enum.Enum):
    ENVIRONMENTS = "environments: stepping, resizing"
    ACTING = "network: acting"
    TARGETS = "network: targets"
    GRADIENTS = "network: gradients"
    OPTIMIZER = "optimiser: steps"
    CURVATURE = "optimiser: K-FAC's factors"
    DECOMPOSITION = "optimiser: eigenbases"
    STATISTICS = "observation statistics"
    WAITING = "waiting for the other threads"
    LEARNER = "the rest of the learner"
    EVALUATION = "evaluation"
    RECORDS = "logs and checkpoints"


class Stopwatch:
    """Adds up the seconds spent in each phase. Time in a nested phase counts only for that one."""

    def __init__(self, clock: Callable[[], float] = time.perf_counter) -> None:
        self.seconds: dict[Phase, float] = defaultdict(float)
        self.steps = 0
        self.kernel_seconds = 0.0  # spent on compiling the kernels, on any thread
        self._clock, self._last, self._warm = clock, 0.0, False
        self._open: list[Phase] = []

    @contextlib.contextmanager
    def __call__(self, phase: Phase) -> Iterator[None]:
        """Time a block, or a function as its decorator. Only the main thread is timed."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        self._book()
        self._open.append(phase)
        try:
            yield
        finally:
            self._book()
            self._open.pop()

    def count_iteration(self, steps: int) -> None:
        """Count an iteration's steps. The first iteration includes compiling, so is left out."""
        if self._warm:
            self.steps += steps
        else:
            self._book()
            self.seconds.clear()
            self._warm = True

    def _book(self) -> None:
        previous, self._last = self._last, self._clock()
        if self._open:
            self.seconds[self._open[-1]] += self._last - previous


timed = Stopwatch()  # a global is safe here, because timings never affect training
