"""The files that a run writes outside its directory: `--save_path` and `--save_objective`."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path

from agent.config.settings import Config
from agent.display.terminal import say
from agent.errors import BadInput
from agent.messages import warn
from agent.storage.atomic import check_output
from agent.storage.checkpoint import Checkpoint
from agent.storage.container import read_part, write_tree
from agent.storage.directory import OWN_NAMES
from agent.storage.finding import find_checkpoint
from agent.storage.identity import IDENTITY


def check_outputs(config: Config, run: Path) -> None:
    if config.save_path:
        _check_place("save_path", Path(config.save_path), run, "agent", _read_agent)
    for flag, (path, part) in _parts_to_save(config).items():
        _check_place(flag, Path(path), run, part, functools.partial(read_part, part=part))
        if config.save_path and Path(path).resolve() == Path(config.save_path).resolve():
            raise BadInput(f"save_path and {flag} name the same file.")


def save_outputs(config: Config, run: Path) -> None:
    if not config.save_path and not _parts_to_save(config):
        return
    final = find_checkpoint(run, warn)
    if config.save_path:
        dataclasses.replace(final, path=_make_room(config.save_path), training=None).write()
        say(f"Wrote the agent to {config.save_path}.")
    for path, part in _parts_to_save(config).values():
        state = (final.training or {})["algorithm"][part]
        origin = {"config": final.config.saved_settings(final.spaces.pixels)}
        write_tree(_make_room(path), {part: state, "origin": origin})
        say(f"Wrote the {part} to {path}.")


def _parts_to_save(config: Config) -> dict[str, tuple[str, str]]:
    """Maps each given flag such as --save_objective to (path, key in the learner's state)."""
    paths = {flag: getattr(config, flag) for flag in config.saved_parts}
    return {flag: (path, config.saved_parts[flag]) for flag, path in paths.items() if path}


def _read_agent(path: Path) -> None:
    if Checkpoint.read(path).training is not None:
        raise BadInput("it is a run's checkpoint")


def _make_room(name: str) -> Path:
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    return Path(name)


def _check_place(
    flag: str, path: Path, run: Path, kind: str, read: Callable[[Path], object]
) -> None:
    """Refuse an output path that would overwrite a run's files, or a file that `read` rejects."""
    check_output(path)
    real, run = path.resolve(), run.resolve()
    other_runs = [folder for folder in real.parents if (folder / IDENTITY).is_file()]
    for each in (run, *other_runs):
        if each.is_relative_to(real) or any(real.is_relative_to(each / name) for name in OWN_NAMES):
            raise BadInput(
                f"{flag} {path} is taken by the run directory {each}: name another file."
            )
    try:
        if path.exists():
            read(path)
    except BadInput:
        raise BadInput(
            f"{flag} {path} exists and is not a saved {kind}: name a new file."
        ) from None
