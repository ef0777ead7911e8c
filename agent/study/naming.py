"""Run directories are named GAME-METHOD[-setting=value...]-SEED, and are found again by that."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from agent.storage.directory import safe_name
from agent.study.saved import SavedRun, read_saved
from envs.names import title_of

_NAME = re.compile(r"(?P<stem>.+?)(?P<settings>(-\w+=.*)?)-(?P<seed>\d+)")


class Variant(NamedTuple):
    """A method, with one value of each of the settings that vary in it."""

    method: str
    values: tuple[tuple[str, str], ...]

    @classmethod
    def of(cls, method: str, varying: Iterable[str], settings: Mapping[str, Any]) -> "Variant":
        known = (name for name in sorted(varying) if name in settings)
        return cls(method, tuple((name, _text(settings[name])) for name in known))

    @property
    def label(self) -> str:
        return " ".join([self.method, *(f"{name}={value}" for name, value in self.values)])

    def directory_name(self, game: str, seed: int) -> str:
        values = (f"{name}={safe_name(value)}" for name, value in self.values)
        return "-".join([safe_name(game), safe_name(self.method), *values, str(seed)])


class FoundRun(NamedTuple):
    game: str
    seed: int
    varying: tuple[str, ...]  # the settings in its name
    saved: SavedRun


def find_runs(folder: Path) -> dict[str, list[FoundRun]]:
    """The runs of earlier sweeps in `folder`, by their method as it stands in their names."""
    found = defaultdict(list)
    for directory in sorted(folder.iterdir()) if folder.is_dir() else ():
        if (match := _NAME.fullmatch(directory.name)) and (saved := read_saved(directory)):
            game = title_of(str(saved.settings.get("env")))
            if match["stem"].startswith(prefix := f"{safe_name(game)}-"):
                varying = tuple(re.findall(r"-(\w+)=", match["settings"]))
                run = FoundRun(game, int(match["seed"]), varying, saved)
                found[match["stem"].removeprefix(prefix)].append(run)
    return found


def _text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
