"""Keep the yardstick's finished runs: each one's score, curve, speed and last agent."""

import argparse
import csv
import dataclasses
from pathlib import Path

import numpy as np

from agent.analysis.curves import Axes, run_curve
from agent.analysis.logs import LoggedRun, load_runs
from agent.interfaces import FinishedEpisode
from agent.scores.stats import RunStats
from agent.scores.yardstick import CURVES, RATES, yardstick_curves, yardstick_rates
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


def write_rates(rates: dict[str, float]) -> None:
    rows = [f"{game},{rates[game]:.0f}" for game in sorted(rates)]
    RATES.write_text("\n".join(["game,steps_per_second", *rows, ""]))


def current_scores(run: LoggedRun) -> list[float]:
    """The score that the progress line showed after each episode, to be compared with a user's."""
    stats, scores = RunStats(run.envs_at_once), []
    for score, length, end in zip(run.log.scores, run.log.lengths, run.log.ends, strict=True):
        stats.count_update(int(end), 0.0, [FinishedEpisode(score, int(length), False)], {})
        scores.append(stats.current_score)
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", help="of examples/yardstick.toml, or their folder")
    curves, rates = dict(yardstick_curves()), yardstick_rates()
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
        curves[config.env] = np.array([steps, np.interp(steps, run.log.ends, current_scores(run))])
        rates[config.env] = end / (checkpoint.training or {})["tally"]["seconds"]
        if config.env not in OWN_AGENTS:
            write_agent(checkpoint, CURVES.with_name(f"{config.env}.safetensors"))
    write_curves(curves)
    write_rates(rates)


if __name__ == "__main__":
    main()
