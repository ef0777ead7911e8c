"""Evaluating every run in a folder, and keeping each result with its run."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from agent.analysis.readers.evaluations import evaluation_file
from agent.display.terminal import say
from agent.errors import BadInput, RunFailure
from agent.messages import note, warn
from agent.storage.atomic import check_writable, write_atomically
from agent.storage.finding import FOLDER, find_checkpoint, list_checkpoints
from agent.study.saved import read_saved, run_directories
from agent.study.status import printable
from envs.names import title
from envs.protocol import GameSpec

_NO_EFFECT = ("checkpoint", "num_env", "json", "allow_code_change")
_FOR_ONE_AGENT = ("view", "video", "saliency", "random")

Report = dict[str, Any]  # the object that `evaluate --json` prints


def is_folder_of_runs(path: str | None) -> bool:
    """Whether `path` is a folder that contains runs, rather than one run or its checkpoints."""
    folder = Path(path or "")
    if not path or not folder.is_dir() or (folder / FOLDER).is_dir() or list_checkpoints(folder):
        return False
    return any(run_directories(folder))


def evaluate_folder(
    options: Mapping[str, Any], evaluate: Callable[[Path, str], Report | None]
) -> list[Report] | None:
    """Call `evaluate(run, game)` for each run that has no saved result for these `options`.

    Returns None if the user stops an evaluation.
    """
    if single := [name for name in _FOR_ONE_AGENT if options.get(name)]:
        raise BadInput(f"--{single[0]} is for one agent, and this is a folder of runs.")
    folder = Path(options["checkpoint"])
    runs = list(run_directories(folder))
    check_writable(runs[0])
    names = {
        (run, game): printable(" ".join(filter(None, [str(run.relative_to(folder)), game])))
        for run in runs
        for game in ([] if options["env"] else _several_games(run)) or [""]
    }
    width, reports, failures = max(map(len, names.values())), [], []
    for (run, game), name in names.items():
        request = _request(run, {**options, "env": game or options["env"]})
        path = run / evaluation_file(game, options["which"] == "all")
        try:
            edited = options.get("allow_code_change") and _code_was_edited(run)
            report = None if edited else _kept(path)
            if not report or report["request"] != request:
                report = evaluate(run, game)
                if not report or len(report["scores"]) < options["episodes"]:
                    return None
                report["request"] = request
                _keep(run, report)
        except (BadInput, RunFailure) as error:
            failures.append(error)
            warn(f"{name} was not evaluated: {error}")
            continue
        reports.append(report)
        if not options.get("json"):
            remark = "  (unfinished)" if (saved := read_saved(run)) and not saved.finished else ""
            say(f"{name:<{width}}  {_summary(report)}{remark}")
    if failures:
        kind = RunFailure if reports else type(failures[0])
        raise kind(f"{len(failures)} of {len(names)} runs could not be evaluated.")
    return reports


def keep_with_run(options: Mapping[str, Any], report: Report) -> None:
    """Save the evaluation `report` in the run directory, if --checkpoint names a single run."""
    run = Path(options["checkpoint"] or "")
    if any(map(options.get, _FOR_ONE_AGENT)) or not (run / FOLDER).is_dir():
        return
    try:
        _keep(run, report | {"request": _request(run, options)})
    except OSError as error:
        warn(f"the result is not kept in {run}: {error.strerror}.")


def _request(run: Path, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options and the run's step count. A saved evaluation is reused if these are unchanged."""
    saved = read_saved(run)
    request = {key: value for key, value in options.items() if key not in _NO_EFFECT}
    return request | {"run_steps": saved.steps if saved else None}


def _code_was_edited(run: Path) -> bool:
    agent = find_checkpoint(run, warn)
    return bool(agent.edited_parts(agent.config))


def _several_games(run: Path) -> list[str]:
    saved = read_saved(run)
    several = saved and saved.spaces.own_actions
    return title(saved.settings["env"]).split("+") if saved and several else []


def _keep(run: Path, report: Report) -> None:
    """Save `report` in the run directory, unless a saved result ranks higher by `fullness`."""
    if report["edited_parts"]:
        note(f"the result is not kept in {printable(str(run))}, which was trained with other code.")
        return
    game = None if report["game"] == report["trained_on"] else report["game"]
    path, saved = run / evaluation_file(game, "curve" in report), read_saved(run)
    own_cap = (saved and saved.settings.get("max_frames")) or GameSpec.max_frames

    def fullness(result: Report) -> tuple[int, bool, int]:
        """Prefer a higher frame cap, then a result of the latest checkpoint, then more episodes."""
        cap = min(result["protocol"].get("max_frames", own_cap), own_cap)
        current = result["request"].get("run_steps") == report["request"]["run_steps"]
        return cap, current, len(result["scores"])

    if (kept := _kept(path)) and fullness(kept) > fullness(report):
        note(
            f"{printable(str(path))} stays, since it has more or longer episodes than this result."
        )
    else:
        write_atomically(path, f"{json.dumps(report)}\n".encode())


def _kept(path: Path) -> Report | None:
    try:
        report: Report = json.loads(path.read_bytes())
        whole = {**report["request"], **report["protocol"]} and report["scores"]
        return report if whole and _summary(report) else None
    except (OSError, ValueError, LookupError, TypeError):
        return None


def _summary(report: Report) -> str:
    interval = ", 95% interval {:,.2f} to {:,.2f}".format(*report["ci95"]) if report["ci95"] else ""
    return f"{report['mean']:>10,.2f}{interval}"
