"""Running jobs on threads. They overlap because TensorFlow and blocking calls release the GIL."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

from agent.backend.stopwatch import Phase, timed

Job = TypeVar("Job")
Result = TypeVar("Result")


class ThreadPool:
    """Runs jobs on `count` threads. That number affects only the speed, never the results."""

    def __init__(self, count: int = 1) -> None:
        self.count = count
        self._pool = ThreadPoolExecutor(max(1, count - 1), thread_name_prefix="pool")

    def map(self, function: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
        """Call `function` on each job; results are in order. Job 0 runs on the calling thread."""

        def run(thread: int) -> list[Result]:
            return [function(job) for job in jobs[thread :: self.count]]

        others = [self._pool.submit(run, thread) for thread in range(1, min(self.count, len(jobs)))]
        try:
            results = [run(0)]
        finally:
            with timed(Phase.WAITING):
                wait(others)  # no job is still running when an error reaches the caller
        results += [future.result() for future in others]
        return [results[job % self.count][job // self.count] for job in range(len(jobs))]

    def close(self) -> None:
        self._pool.shutdown()
