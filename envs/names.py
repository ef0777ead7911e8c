"""From any usual spelling of an id to the game and the stickiness that it implies."""

import functools
import re
from typing import NamedTuple

from envs.errors import BadInput, suggestion

# ALE ships these ROMs but has no single-player rules for them.
_UNSUPPORTED = frozenset({"combat", "joust", "maze_craze", "warlords"})
_STICKY_BY_VERSION = {None: 0.0, "0": 0.25, "4": 0.0, "5": 0.25}
_ATARI_ID = re.compile(
    r"(?:ale/)?(?P<game>.+?)(?:noframeskip|deterministic)?(?:-v(?P<version>\d+))?", re.DOTALL
)


class GameName(NamedTuple):
    game: str  # a ROM name, or a Gymnasium id
    atari: bool
    sticky: float


@functools.cache
def atari_games() -> tuple[str, ...]:
    """The ROM names of all supported games, sorted."""
    from ale_py import roms

    return tuple(sorted(set(roms.get_all_rom_ids()) - _UNSUPPORTED))


def title(rom: str) -> str:
    """space_invaders -> SpaceInvaders."""
    return rom.title().replace("_", "")


def resolve(name: str) -> GameName:
    """Identify a game. The frame skip that an id implies is ignored: the protocol skips, once."""
    name = name.strip()
    if match := _ATARI_ID.fullmatch(name.lower()):
        letters = re.sub(r"[\s_.*'-]", "", match["game"])
        roms = {rom.replace("_", ""): rom for rom in (*atari_games(), *_UNSUPPORTED)}
        if rom := roms.get(letters):
            if rom in _UNSUPPORTED:
                raise BadInput(f"{title(rom)} needs two players. `atari-agent games` lists the games.")
            if match["version"] not in _STICKY_BY_VERSION:
                raise BadInput(f"{name!r}: Atari ids end in -v0, -v4, -v5 or nothing.")
            return GameName(rom, True, _STICKY_BY_VERSION[match["version"]])
    return GameName(_gymnasium_id(name, match["game"] if match else name), False, 0.0)


def _gymnasium_id(name: str, stem: str) -> str:
    import gymnasium

    from envs.toy import TOY_TASKS

    if ":" in name:  # module:Id, which Gymnasium registers by importing the module
        return name
    others = [
        env_id
        for env_id, spec in gymnasium.registry.items()
        if not str(spec.entry_point).startswith("ale_py")
    ] + list(TOY_TASKS)
    newest_last = sorted(others, key=lambda env_id: (len(env_id), env_id))
    for env_id in reversed(newest_last):
        if name.lower() in (env_id.lower(), env_id.lower().rpartition("-v")[0]):
            return env_id
    hint = suggestion(stem, [*map(title, atari_games()), *others])
    raise BadInput(f"unknown game {name[:80]!r}.{hint} `atari-agent games` lists the Atari games.")
