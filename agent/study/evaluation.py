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
from agent.storage.checkpoint import FOLDER, find_checkpoint, list_checkpoints
from agent.study.display import printable
from agent.study.saved import read_saved, run_directories
from envs.names import title
from envs.protocol import GameSpec

_NO_EFFECT = ("checkpoint", "num_env", "json", "allow_code_change")
_FOR_ONE_AGENT = ("view", "video", "saliency", "random")

Report = dict[str, Any]


def is_folder_of_runs(path: str | None) -> bool:
    """Rather than one run directory, its folder of checkpoints, or a file."""
    folder = Path(path or "")
    if not path or not folder.is_dir() or (folder / FOLDER).is_dir() or list_checkpoints(folder):
        return False
    return any(run_directories(folder))


def evaluate_folder(
    options: Mapping[str, Any], evaluate: Callable[[Path, str], Report | None]
) -> list[Report] | None:
    """`options` are `evaluate`'s. A run whose kept result answers them is not played again.

    `evaluate` returns None if it is stopped, and then so does this.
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
            report = None if options.get("allow_code_change") and _edited(run) else _kept(path)
            if not report or report["request"] != request:
                if (
                    not (report := evaluate(run, game))
                    or len(report["scores"]) < options["episodes"]
                ):
                    return None
                report["request"] = request
                _keep(run, report)
        except (BadInput, RunFailure) as error:
            failures.append(error)
            warn(f"{name} was not evaluated: {error}")
            continue
        reports.append(report)
        if not options.get("json"):
            say(f"{name:<{width}}  {_summary(report)}" + "  (unfinished)" * _unfinished(run))
    if failures:
        kind = RunFailure if reports else type(failures[0])
        raise kind(f"{len(failures)} of {len(names)} runs could not be evaluated.")
    return reports


def keep_with_run(options: Mapping[str, Any], report: Report) -> None:
    """If `options` name one run directory."""
    run = Path(options["checkpoint"] or "")
    if any(map(options.get, _FOR_ONE_AGENT)) or not (run / FOLDER).is_dir():
        return
    try:
        _keep(run, report | {"request": _request(run, options)})
    except OSError as error:
        warn(f"the result is not kept in {run}: {error.strerror}.")


def _request(run: Path, options: Mapping[str, Any]) -> dict[str, Any]:
    saved = read_saved(run)
    request = {key: value for key, value in options.items() if key not in _NO_EFFECT}
    return request | {"run_steps": saved.steps if saved else None}


def _edited(run: Path) -> bool:
    """Then a kept result is of other code than the user has asked to play."""
    agent = find_checkpoint(run, warn)
    return bool(agent.edited_parts(agent.config))


def _several_games(run: Path) -> list[str]:
    saved = read_saved(run)
    several = saved and saved.spaces.own_actions
    return title(saved.settings["env"]).split("+") if saved and several else []


def _keep(run: Path, report: Report) -> None:
    """Under its game's name, unless that is the run's one game. A fuller result there stays."""
    if report["edited_parts"]:
        note(f"the result is not kept in {printable(str(run))}, which was trained with other code.")
        return
    game = None if report["game"] == report["trained_on"] else report["game"]
    path, saved = run / evaluation_file(game, "curve" in report), read_saved(run)
    own_cap = (saved and saved.settings.get("max_frames")) or GameSpec.max_frames

    def fullness(result: Report) -> tuple[int, bool, int]:
        """Whole games count most, then being of the run as it now is, then the number of games."""
        cap = min(result["protocol"].get("max_frames", own_cap), own_cap)
        current = result["request"].get("run_steps") == report["request"]["run_steps"]
        return cap, current, len(result["scores"])

    if (kept := _kept(path)) and fullness(kept) > fullness(report):
        note(f"{printable(str(path))} stays, since it is of more or longer games than this result.")
    else:
        write_atomically(path, f"{json.dumps(report)}\n".encode())


def _kept(path: Path) -> Report | None:
    try:
        report: Report = json.loads(path.read_bytes())
        whole = {**report["request"], **report["protocol"]} and report["scores"]
        return report if whole and _summary(report) else None
    except (OSError, ValueError, LookupError, TypeError):
        return None


def _unfinished(run: Path) -> bool:
    saved = read_saved(run)
    return saved is not None and not saved.finished


def _summary(report: Report) -> str:
    interval = ", 95% interval {:,.2f} to {:,.2f}".format(*report["ci95"]) if report["ci95"] else ""
    return f"{report['mean']:>10,.2f}{interval}"
