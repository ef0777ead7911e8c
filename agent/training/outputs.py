"""The files that a run leaves outside its directory: its agent, and a learned objective."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

from agent.config.settings import Config
from agent.display.terminal import say, warn
from agent.interfaces import State
from agent.runs.atomic import check_output
from agent.runs.checkpoint import Checkpoint, find_checkpoint
from agent.runs.container import read_tree, write_tree
from agent.runs.directory import OWN_NAMES
from envs.errors import BadInput


def check_outputs(config: Config, run: Path) -> None:
    if config.save_path:
        _check_place("save_path", Path(config.save_path), run, "agent", _read_agent)
    if config.save_objective:
        place = Path(config.save_objective)
        _check_place("save_objective", place, run, "objective", read_objective)
        if config.save_path and place.resolve() == Path(config.save_path).resolve():
            raise BadInput("save_path and save_objective name the same file.")


def save_outputs(config: Config, run: Path) -> None:
    if not config.save_path and not config.save_objective:
        return
    final = find_checkpoint(run, warn)
    if config.save_path:
        dataclasses.replace(final, path=_make_room(config.save_path), training=None).write()
        say(f"Wrote the agent to {config.save_path}.")
    if config.save_objective and final.training:
        objective = final.training["algorithm"]["objective"]
        origin = {"config": final.config.saved_settings(final.spaces.pixels)}
        write_tree(_make_room(config.save_objective), {"objective": objective, "origin": origin})
        say(f"Wrote the objective to {config.save_objective}.")


def read_objective(path: Path) -> State:
    tree, _ = read_tree(path)
    if not isinstance(objective := tree.get("objective"), dict) or not objective:
        raise BadInput(f"{path} holds no objective: write one with --save_objective.")
    return objective


def _read_agent(path: Path) -> None:
    if Checkpoint.read(path).training is not None:
        raise BadInput("it is a run's checkpoint")


def _make_room(name: str) -> Path:
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    return Path(name)


def _check_place(
    flag: str, path: Path, run: Path, kind: str, read: Callable[[Path], object]
) -> None:
    """Only a file of the same kind, one that `read` accepts, is ever replaced."""
    check_output(path)
    real, run = path.resolve(), run.resolve()
    if run.is_relative_to(real) or any(real.is_relative_to(run / name) for name in OWN_NAMES):
        raise BadInput(f"{flag} {path} is taken by the run directory: name another file.")
    try:
        if path.exists():
            read(path)
    except BadInput:
        raise BadInput(
            f"{flag} {path} exists and is not a saved {kind}: name a new file."
        ) from None
