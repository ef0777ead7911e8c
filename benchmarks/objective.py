"""An objective learned on three tasks, against plain A2C on a fourth, over five seeds."""

import statistics
import tempfile
from pathlib import Path

from agent.config.resolve import resolve
from agent.training.signals import StopSignals
from agent.training.trainer import train
from benchmarks.harness import read_rows, save_results

COMMON = {"nsteps": 10, "gamma": 0.95, "lam": 0.95, "alpha": 0.9, "lr": 0.005}
COMMON |= {"num_groups": 1, "workers": 1, "log_interval": 5}
TEACHING = {"env": "Toy/Trek-v0", "meta_tasks": "Toy/Corridor-v0,Toy/Corners-v0", "meta_lr": 0.003}
TEACHING |= {"alg": "meta", "num_timesteps": 48_000, "seed": 100}
HELD_OUT, SEEDS = {"env": "CartPole-v1", "num_timesteps": 48_000}, range(1, 6)  # tuned on seed 0


def run(path: Path, **flags: object) -> dict[str, float]:
    """The last row of progress.csv."""
    train(*resolve(COMMON | flags | {"log_path": str(path)}), StopSignals())
    return read_rows(path / "progress.csv")[-1]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        file = str(Path(folder, "objective"))
        run(Path(folder, "teaching"), **TEACHING, save_objective=file)
        methods: dict[str, dict[str, str]] = {
            "learned": {"alg": "meta", "objective": file},
            "a2c": {},
        }
        rows = {
            name: [
                run(Path(folder, f"{name}{seed}"), **HELD_OUT, **own, seed=seed) for seed in SEEDS
            ]
            for name, own in methods.items()
        }
    results = {name: [row["eprewmean"] for row in each] for name, each in rows.items()}
    results["advantage_correlation"] = [row["advantage_correlation"] for row in rows["learned"]]
    for name, values in results.items():
        print(f"{name}: mean {statistics.fmean(values):.2f} of {values}")
    save_results("objective", {"settings": [COMMON, TEACHING, HELD_OUT], **results})


if __name__ == "__main__":
    main()
