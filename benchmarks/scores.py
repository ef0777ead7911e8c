"""The yardstick: train with sticky actions, then evaluate the final agent, beside Dopamine's.

Each run has one core, which changes no result, and adds a line to results/scores.jsonl as it ends.
The same command resumes, and trains only what has no line yet.
"""

import argparse
import contextlib
import itertools
import json
import re
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil

from agent.analysis.published import dopamine_curves, first_point_from
from agent.config.machine import usable_cores
from agent.storage.atomic import write_atomically
from agent.storage.checkpoint import find_checkpoint
from agent.training.continuation import named_plugins
from benchmarks.harness import RESULTS, evaluate, machine, read_rows, training
from envs import names
from envs.game_sets import game_sets
from envs.scores import SUBSETS, estimated_median, reference_scores

TUNING_GAMES = "pong,breakout,seaquest,space_invaders,qbert"
STICKY = 0.25


class Job(NamedTuple):
    method: str  # a preset, and any flags of train's
    game: str
    sticky: float
    steps: int
    seed: int

    @property
    def flags(self) -> list[str]:
        own = f"--env {self.game} --sticky {self.sticky} --num_timesteps {self.steps}"
        return shlex.split(f"--preset {self.method} {own} --seed {self.seed}")

    @property
    def name(self) -> str:
        return re.sub(r"[^\w.]+", "-", " ".join(map(str, self)))


def train_counting_cpu(run: Path, job: Job) -> float:
    """The CPU seconds of all its processes, with those of earlier attempts at this run."""
    note = run.with_name(f"{run.name}.cpu")
    earlier, seconds = float(note.read_text()) if note.exists() else 0.0, {}
    with training(run, [*job.flags, "--threads=1", "--workers=1"]) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                parent = psutil.Process(process.pid)
                for member in (parent, *parent.children(recursive=True)):
                    seconds[member.pid] = sum(member.cpu_times()[:2])
            write_atomically(note, str(earlier + sum(seconds.values())).encode())
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(1)
    if process.returncode:
        raise SystemExit(f"{job.name} failed with status {process.returncode}")
    return earlier + sum(seconds.values())


def best_and_last(run: Path) -> dict[str, float]:
    """Of the mean over 20 training games in a row: a run that lost ground ends below its best."""
    scores = [game["r"] for game in read_rows(run / "0.monitor.csv")]
    if len(scores) < 20:
        return {}
    means = np.convolve(scores, np.ones(20), "valid") / 20
    return {"best_20": float(means.max()), "last_20": float(means[-1])}


def measure(job: Job, folder: Path, episodes: int) -> dict[str, Any]:
    run = folder / job.name
    cpu_seconds = train_counting_cpu(run, job)
    parts = named_plugins(find_checkpoint(run, print).config)
    flags = {"checkpoint": run, "episodes": episodes, **parts}
    evaluation = evaluate(*(f"--{name}={value}" for name, value in flags.items()))
    return job._asdict() | {
        "score": evaluation["mean"],
        "ci95": evaluation["ci95"],
        "episodes": episodes,
        "training_score": read_rows(run / "progress.csv")[-1]["eprewmean"],
        **best_and_last(run),
        "cpu_seconds": round(cpu_seconds),
        "machine": machine(),
    }


def in_words(job: Job, result: dict[str, Any]) -> str:
    curves = dopamine_curves(job.game) if job.sticky == STICKY else {}
    points = {agent: first_point_from(curve, job.steps) for agent, curve in curves.items()}
    beside = ", ".join(f"{agent} {y:,g} at {x:,}" for agent, (x, y) in points.items())
    shown = ("score", "training_score", "best_20", "last_20", "cpu_seconds")
    figures = {name: result[name] for name in shown if name in result}
    return f"{job.method}, {job.game}, seed {job.seed}: {figures}" + f"; {beside}" * bool(beside)


def summary(results: list[dict[str, Any]], subset: str) -> str:
    """Of one method: its mean over the games, and for Atari-5 or Atari-10 that set's estimate."""
    by_game: dict[str, list[float]] = {}
    for result in results:
        if reference := reference_scores().get(result["game"]):
            by_game.setdefault(result["game"], []).append(reference.normalize(result["score"]))
    text = f"{sum(result['cpu_seconds'] for result in results):,} CPU seconds"
    if by_game:
        text += f"; human-normalised mean {np.mean([*by_game.values()]):.3f} ({len(by_game)} games)"
    if subset in SUBSETS:
        median = estimated_median(subset, [np.array(by_game[game]) for game in SUBSETS[subset]])
        text += f"; estimated median of all 57 {median:.3f}"
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="+", help='presets, with any flags: "fast --lr 0.002"')
    parser.add_argument("--games", default=TUNING_GAMES, help="with commas, or a set: atari10")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--steps", type=int, default=1_000_000)
    parser.add_argument("--sticky", type=float, default=STICKY)
    parser.add_argument("--episodes", type=int, default=30)
    parser.add_argument("--jobs", type=int, default=usable_cores())
    parser.add_argument("--runs", type=Path, default=Path("runs/benchmarks/scores"))
    parser.add_argument("--out", type=Path, default=RESULTS / "scores.jsonl")
    options = parser.parse_args()
    games = game_sets().get(options.games) or options.games.split(",")
    jobs = [
        Job(method, names.resolve(game).game, options.sticky, options.steps, seed)
        for seed, method, game in itertools.product(options.seeds, options.methods, games)
    ]
    lines = options.out.read_text().splitlines() if options.out.exists() else []
    done = {Job(*map(row.get, Job._fields)): row for row in map(json.loads, lines)}
    for job in filter(done.__contains__, jobs):
        print(in_words(job, done[job]))
    options.runs.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(options.jobs) as pool:
        waiting = (job for job in jobs if job not in done)
        running = {pool.submit(measure, j, options.runs, options.episodes): j for j in waiting}
        try:
            for future in as_completed(running):
                job = running[future]
                done[job] = future.result()
                with options.out.open("a") as file:
                    print(json.dumps(done[job]), file=file)
                print(in_words(job, done[job]), flush=True)
        finally:
            pool.shutdown(cancel_futures=True)
    for method in options.methods:
        results = [done[job] for job in jobs if job.method == method]
        print(f"{method}: {summary(results, options.games)}")


if __name__ == "__main__":
    main()
