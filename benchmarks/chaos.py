"""Kill one training 50 times at seeded random instants; it must end as the undisturbed run does."""

import random
import tempfile
import time
from pathlib import Path
from typing import Any

from agent.storage.finding import find_checkpoint
from agent.storage.logs import steps_logged
from benchmarks.harness import read_rows, save_results, train, training

SEED, KILLS, STEPS = 0, 50, 30_000
FLAGS = [
    *("--env=ALE/Qbert-v5", "--alg=acktr", "--network=cnn_compact", "--frame_size=32"),
    *("--standardize_observations", "--observation_warmup=200", "--num_env=8", "--nsteps=8"),
    *(f"--num_timesteps={STEPS}", "--log_interval=1", "--save_interval=2"),
]
_TIMING = ("t", "fps", "time_elapsed", "kfac_seconds")


def outcome(run: Path) -> dict[str, Any]:
    tables = {
        name: [
            {column: repr(cell) for column, cell in row.items() if column not in _TIMING}
            for row in read_rows(run / name)
        ]
        for name in ("progress.csv", "0.monitor.csv")
    }
    return {"weights": find_checkpoint(run, print).weights_sha256(), **tables}


def kill_once(run: Path, chance: random.Random, step: int) -> dict[str, Any]:
    """One kill in five falls in start-up or the restore; the others a moment after `step`."""
    workers, early = chance.randint(1, 3), chance.random() < 0.2
    delay, logged_before = chance.uniform(0, 8 if early else 0.2), steps_logged(run)
    started = time.time()
    with training(run, [*FLAGS, f"--workers={workers}"]) as process:
        while (
            not early and steps_logged(run) <= max(step, logged_before) and process.poll() is None
        ):
            time.sleep(0.05)
        time.sleep(delay)
        if process.poll() is not None:
            raise SystemExit(f"the run ended by itself, with status {process.returncode}")
    in_mid_write = any(path.stat().st_mtime > started for path in run.rglob("*.partial"))
    return {"step": steps_logged(run), "early": early, "in_mid_write": in_mid_write}


def main() -> None:
    chance = random.Random(SEED)
    with tempfile.TemporaryDirectory() as folder:
        calm, battered = Path(folder, "calm"), Path(folder, "battered")
        train(calm, FLAGS)
        kills = []
        for step in sorted(chance.sample(range(STEPS * 2 // 3), KILLS)):
            kills.append(kill_once(battered, chance, step))
            print(f"kill {len(kills)}: {kills[-1]}", flush=True)
        train(battered, FLAGS)
        expected, found = outcome(calm), outcome(battered)
    equal = {name: expected[name] == found[name] for name in expected}
    results = {
        "seed": SEED,
        "flags": FLAGS,
        "killed_at_steps": [kill["step"] for kill in kills],
        "timed_from_process_start": sum(kill["early"] for kill in kills),
        "in_mid_write": sum(kill["in_mid_write"] for kill in kills),
        "games": len(expected["0.monitor.csv"]),
        "weights_sha256": {"undisturbed": expected["weights"], "killed": found["weights"]},
        "equal": equal,
    }
    save_results("chaos", results)
    print(f"equal to the undisturbed run: {equal}")
    raise SystemExit(0 if all(equal.values()) else 1)


if __name__ == "__main__":
    main()
