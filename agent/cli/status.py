"""Show every run under a folder: its state, steps, score, rate and time left."""

import json
from collections.abc import Sequence
from pathlib import Path

from agent.cli.flags import Parser, parse_flags
from agent.config.schema import Setting
from agent.study.status import folder_status, printable, status_table, totals

_FLAGS = {"json": Setting("print a JSON list, with an object for each run", name="json", kind=bool)}


def run(arguments: Sequence[str]) -> int:
    parser = Parser("status", __doc__, "DIR [--json]")
    parser.add_argument("folder", metavar="DIR", help="a run directory, or a folder of them")
    flags = parse_flags(parser, _FLAGS, arguments)
    folder = Path(flags["folder"]).expanduser()
    runs = {
        str(run.directory.relative_to(folder)) if run.directory != folder else str(folder): run
        for run in folder_status(folder)
    }
    if flags.get("json"):
        fields = ("state", "steps", "total_steps", "score", "rate", "seconds_left", "error")
        objects = [
            {"run": name, "path": str(run.directory)} | {key: getattr(run, key) for key in fields}
            for name, run in runs.items()
        ]
        print(json.dumps(objects))
        return 0
    print("\n".join(status_table(runs)))
    for name, run in runs.items():
        if run.error:
            print(printable(f"{name} failed: {run.error}"))
    running = sum(run.state == "running" for run in runs.values())
    print(totals(list(runs.values()), at_once=running))
    return 0
