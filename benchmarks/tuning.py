"""Twelve trials on an Atari game. The search is killed half way, and started again."""

import argparse
import json
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.harness import save_results
from benchmarks.studies import started, timed, wait_until

TRIALS = 12
STUDY = """env = "Breakout"
preset = "a2c_compact"
num_env = 8
trials = 12
fresh_seeds = 2

[ranges]
lr = { low = 1e-4, high = 1e-2, log = true }
ent_coef = { low = 1e-3, high = 0.1, log = true }
"""


def trials_in(home: Path) -> list[dict[str, Any]]:
    path = home / "runs" / "trials.json"
    return list(json.loads(path.read_text())["trials"]) if path.exists() else []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=20_000, help="of each trial")
    line = ["tune", "--study=study.toml", "--log_path=runs"]
    line += [f"--num_timesteps={parser.parse_args().steps}"]
    with tempfile.TemporaryDirectory() as folder:
        home, began = Path(folder), time.monotonic()
        (home / "study.toml").write_text(STUDY)
        with started(line, home) as process:
            wait_until(lambda: len(trials_in(home)) > TRIALS // 2, process)
        before = trials_in(home)
        _, output = timed(line, home)
        after, check = trials_in(home), json.loads((home / "runs/check.json").read_text())
    states = [trial["state"] for trial in after]
    kept = all(
        (old["settings"], old["scores"]) == (new["settings"], new["scores"][: len(old["scores"])])
        for old, new in zip(before, after, strict=False)
    )
    results = {"study": STUDY, "command": line, "seconds": round(time.monotonic() - began)}
    results |= {"trials_begun_before_the_kill": len(before), "their_results_were_kept": kept}
    results |= {state: states.count(state) for state in ("complete", "pruned", "failed")}
    print(output, results, sep="\n")
    save_results("tuning", results | {"check": check})
    whole = states.count("complete") + states.count("pruned") == TRIALS
    raise SystemExit(0 if kept and whole and "pruned" in states else 1)


if __name__ == "__main__":
    main()
