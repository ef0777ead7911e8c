"""Keep the yardstick's finished runs: each one's score, its curve, and its last agent."""

import argparse
import csv
import dataclasses
from pathlib import Path

import numpy as np

from agent.analysis.curves import Axes, run_curve
from agent.analysis.logs import load_runs
from agent.scores.yardstick import CURVES, yardstick_curves
from agent.storage.checkpoint import Checkpoint
from agent.storage.finding import find_checkpoint
from benchmarks.harness import save_entry

POINTS = 20
# Those of `fast` stay where they are as strong, since users' programs feed them grey frames.
OWN_AGENTS = ("pong", "breakout", "qbert", "seaquest", "space_invaders")


def write_agent(checkpoint: Checkpoint, path: Path) -> None:
    """Without what only resuming needs, and with its weights at half their size."""
    weights = {name: each.astype(np.float16) for name, each in checkpoint.policy["weights"].items()}
    policy = checkpoint.policy | {"weights": weights}
    dataclasses.replace(checkpoint, path=path, policy=policy, training=None).write()


def write_curves(curves: dict[str, np.ndarray]) -> None:
    with CURVES.open("w", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["game", "agent_steps", "score"])
        for game in sorted(curves):
            table.writerows((game, f"{x:.0f}", f"{y:.1f}") for x, y in curves[game].T)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", help="of examples/yardstick.toml, or their folder")
    curves = dict(yardstick_curves())
    for logged in load_runs(parser.parse_args().runs, None, print):
        run = dataclasses.replace(logged, by_last_tenth=True)
        checkpoint, curve = find_checkpoint(run.path, print), run_curve(run, Axes())
        config, end = checkpoint.config, checkpoint.agent_steps
        if not curve or end < config.num_timesteps:
            print(f"Left out, since it has not finished: {run.path}")
            continue
        result = {"score": round(run.final_score, 1), "games": run.final_window}
        result |= {"capped_share": run.capped_share or 0, "seed": config.seed, "agent_steps": end}
        save_entry("yardstick", config.env, result)
        if result["capped_share"] > 0.5:
            print(f"Only its score is kept, since it stalls: {run.path}")
            continue
        steps = np.linspace(curve.x[0], end, POINTS)
        curves[config.env] = np.array([steps, np.interp(steps, *curve)])
        if config.env not in OWN_AGENTS:
            write_agent(checkpoint, CURVES.with_name(f"{config.env}.safetensors"))
    write_curves(curves)


if __name__ == "__main__":
    main()
