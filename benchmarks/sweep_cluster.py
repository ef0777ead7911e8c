"""Sweep 8 runs on two Ray nodes and kill one half way: the weights must be the local sweep's.

The nodes are on this machine's loopback. They and the driver each work in a folder of their own.
"""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from agent.study.saved import read_saved, run_directories
from benchmarks.cluster import free_address, kill_tree, ray_node
from benchmarks.harness import save_results
from benchmarks.studies import started, timed, wait_until, weights

FLAGS = [
    *("--env=ALE/Qbert-v5,Pong", "--preset=a2c_compact", "--lr=7e-4,2e-3", "--seed=0,1"),
    *("--num_timesteps=12000", "--save_seconds=1", "--threads=1"),
]


def sweep_losing_a_node(place: Path, flags: Sequence[str], finished_before: int) -> dict[str, Any]:
    """The driver's runs end up in place/driver/runs."""
    address, runs, doomed = free_address(), place / "driver" / "runs", place / "second"
    line = ["sweep", *flags, "--log_path=runs", f"--ray_address={address}"]

    def finished() -> int:
        return sum(
            bool((saved := read_saved(run)) and saved.finished) for run in run_directories(runs)
        )

    def under_way() -> dict[str, int]:
        """The second node's run, if the driver has a checkpoint from the first half of it."""
        saved = (read_saved(runs / run.name) for run in run_directories(doomed))
        return {s.directory.name: s.steps for s in saved if s and 0 < s.steps < s.budget / 2}

    with (
        ray_node(address, head=True, home=place / "first"),
        ray_node(address, head=False, home=doomed) as second,
        started(line, runs.parent) as driver,
    ):
        wait_until(lambda: finished() >= finished_before and under_way(), driver)
        kill_tree(second)
        facts = {"finished_before_the_loss": finished(), "lost_at_step": under_way()}
        driver.wait(900)
    return facts | {"status": driver.returncode}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        place = Path(folder)
        timed(["sweep", *FLAGS, "--log_path=runs"], place / "local")
        facts = sweep_losing_a_node(place, FLAGS, finished_before=4)
        local, on_ray = weights(place / "local"), weights(place / "driver")
    equal = local == on_ray and len(local) == 8 and facts["status"] == 0
    print(facts, f"the local sweep's weights after the loss of a node: {equal}", sep="\n")
    save_results("sweep_cluster", {"flags": FLAGS, **facts, "equal": equal, "weights": on_ray})
    raise SystemExit(0 if equal else 1)


if __name__ == "__main__":
    main()
