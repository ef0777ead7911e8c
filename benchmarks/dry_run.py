"""`--dry_run` against the sweep that follows it; then it and `status` on a thousand runs."""

import argparse
import json
import re
import shutil
import tempfile
from pathlib import Path

from benchmarks.harness import save_results
from benchmarks.studies import timed

TOLERANCE = 0.3
THOUSAND = ["--env=atari10", "--seed=0-19", "--lr=1e-4,3e-4,7e-4,1e-3,3e-3"]


def estimated_seconds(output: str) -> int:
    match = re.search(r"about (\d+):(\d\d):(\d\d)", output)
    if not match:
        raise SystemExit(f"no estimate in:\n{output}")
    return 3600 * int(match[1]) + 60 * int(match[2]) + int(match[3])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=20_000, help="of each run that is trained")
    line = ["sweep", "--env=Pong,Breakout,Qbert", "--alg=a2c,acktr", "--log_path=runs"]
    line += [f"--num_timesteps={parser.parse_args().steps}"]
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        measuring, output = timed([*line, "--dry_run"], home)
        estimate, (actual, _) = estimated_seconds(output), timed(line, home)
        planning, plan = timed(["sweep", *THOUSAND, "--log_path=none", "--dry_run"], home)
        for number in range(1000):  # with hard links, they are full size and take no room
            copy = home / "many" / f"Pong-a2c-{number}"
            shutil.copytree(home / "runs/Pong-a2c-0", copy, copy_function=_link)
        status, listing = timed(["status", "many", "--json"], home)
    if "1,000 runs to train" not in plan or len(json.loads(listing)) != 1000:
        raise SystemExit("there were not a thousand runs")
    results = {"command": line, "dry_run_seconds": measuring, "summary": output.splitlines()[-1]}
    results |= {"estimated_seconds": estimate, "actual_seconds": actual}
    results |= {"dry_run_seconds_for_1000": planning, "status_seconds_for_1000": status}
    print(results)
    save_results("dry_run", results)
    raise SystemExit(0 if abs(estimate - actual) <= TOLERANCE * actual else 1)


def _link(source: str, copy: str) -> None:
    Path(copy).hardlink_to(source)


if __name__ == "__main__":
    main()
