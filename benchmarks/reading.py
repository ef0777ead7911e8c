"""Peak memory and CPU seconds of `report` and `plot` on large logs and on many methods."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import ROOT, save_results

GAMES = ("Pong", "Boxing", "Breakout")
ROWS_AT_ONCE = 100_000


def write_monitor(folder: Path, games: int, game: str = "Pong", seed: int = 0) -> None:
    """As baselines writes it: about 24 bytes a game."""
    folder.mkdir(parents=True)
    random = np.random.default_rng(seed)
    with (folder / "0.monitor.csv").open("w") as file:
        file.write(f'# {{"t_start": {seed}, "env_id": "{game}NoFrameskip-v4"}}\nr,l,t\n')
        for start in range(0, games, ROWS_AT_ONCE):
            times = np.arange(start, min(start + ROWS_AT_ONCE, games)) * 0.37
            scores, lengths = random.integers([[-21], [800]], [[22], [4000]], (2, len(times)))
            rows = zip(scores.tolist(), lengths.tolist(), times.tolist(), strict=True)
            file.writelines(f"{score}.0,{length},{time:.5f}\n" for score, length, time in rows)


def measure(checkout: Path, *arguments: object) -> dict[str, float]:
    command = [sys.executable, "-m", "agent", *map(str, arguments)]
    process = subprocess.Popen(command, cwd=checkout, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command)} failed")
    seconds = usage.ru_utime + usage.ru_stime
    return {"cpu_seconds": round(seconds, 1), "peak_mb": round(usage.ru_maxrss * 1024 / 1e6)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--before", type=Path, help="another checkout, for the million games")
    before = parser.parse_args().before
    with tempfile.TemporaryDirectory() as scratch:
        million, large, many, out = (Path(scratch, name) for name in ("1m", "10m", "many", "out"))
        write_monitor(million, 1_000_000)
        write_monitor(large, 10_000_000)
        for run in range(100 * len(GAMES) * 3):
            method, game = run // 9, GAMES[run % 3]
            write_monitor(many / f"method{method}x" / f"{game}_{run}", 1000, game, run)
        results = {
            "report, 1M games": measure(ROOT, "report", million),
            "report, 10M games": measure(ROOT, "report", large),
            "page, 10M games": measure(ROOT, "report", large, "--out", out / "r.html"),
            "plot, 900 runs": measure(ROOT, "plot", many, "--out", out / "c.png"),
            "report, 900 runs": measure(ROOT, "report", many),
            "page, 900 runs": measure(ROOT, "report", many, "--out", out / "r.html"),
        }
        if before:
            results["report, 1M games, before"] = measure(before, "report", million)
    for name, result in results.items():
        print(f"{name}: {result['cpu_seconds']} CPU seconds, {result['peak_mb']} MB")
    save_results("reading", results)


if __name__ == "__main__":
    main()
