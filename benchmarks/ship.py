"""Ship the yardstick's finished runs: each one's curve, and its last agent as pretrained:GAME."""

import argparse
import csv
import dataclasses

import numpy as np

from agent.analysis.curves import Axes, run_curve
from agent.analysis.logs import load_runs
from agent.storage.checkpoint import find_checkpoint
from agent.storage.yardstick import CURVES, yardstick_curves

POINTS = 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="of examples/yardstick.toml")
    curves = dict(yardstick_curves())
    for run in load_runs([parser.parse_args().folder], None, print):
        checkpoint, curve = find_checkpoint(run.path, print), run_curve(run, Axes())
        game, end = checkpoint.config.env, checkpoint.agent_steps
        if not curve or run.stalled or end < checkpoint.config.num_timesteps:
            print(f"Left out, since it stalls or has not finished: {run.path}")
            continue
        steps = np.linspace(curve.x[0], end, POINTS)
        curves[game] = np.array([steps, np.interp(steps, *curve)])
        path = CURVES.with_name(f"{game}.safetensors")
        dataclasses.replace(checkpoint, path=path, training=None).write()
    with CURVES.open("w", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["game", "agent_steps", "score"])
        for game in sorted(curves):
            table.writerows((game, f"{x:.0f}", f"{y:.1f}") for x, y in curves[game].T)


if __name__ == "__main__":
    main()
