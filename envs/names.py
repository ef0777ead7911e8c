"""From any usual spelling of an id to the game, and the settings that the id implies."""

import functools
import re
import unicodedata
from typing import NamedTuple

from envs.errors import BadInput, suggestion

# ALE ships these ROMs but has no single-player rules for them.
_UNSUPPORTED = frozenset({"combat", "joust", "maze_craze", "warlords"})
_STICKY_BY_VERSION = {None: None, "0": 0.25, "4": 0.0, "5": 0.25}
_ATARI_ID = re.compile(
    r"(?:ale_py:)?(?P<namespace>ale/)?(?P<game>.+?)(?P<ram>-ram)?"
    r"(?P<skip>noframeskip|deterministic)?(?:-v(?P<version>\d+))?",
    re.DOTALL,
)


class GameName(NamedTuple):
    game: str  # a ROM name, a Gymnasium id, or module:function
    atari: bool
    sticky: float | None  # None if the id does not say
    ram: bool = False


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
    name = unicodedata.normalize("NFKC", name).strip()
    match = _ATARI_ID.fullmatch(name.lower())
    stem, version = (match["game"], match["version"]) if match else (name, None)
    roms = {rom.replace("_", ""): rom for rom in (*atari_games(), *_UNSUPPORTED)}
    rom = roms.get(re.sub(r"[\s_.*'-]", "", stem))
    if rom in _UNSUPPORTED:
        raise BadInput(f"{title(rom)} needs two players. `atari-agent games` lists the games.")
    if match and rom and version in _STICKY_BY_VERSION:
        # Gymnasium gives an id that has no version its newest one.
        newest = "5" if match["namespace"] else "4" if match["skip"] else None
        return GameName(rom, True, _STICKY_BY_VERSION[version or newest], bool(match["ram"]))
    from envs.registry import gymnasium_ids

    # Blackjack-v1 is Gymnasium's own, and Blackjack the Atari game.
    others = gymnasium_ids()
    for env_id in others:
        if name.lower() in (env_id.lower(), env_id.lower().rpartition("-v")[0]):
            return GameName(env_id, False, None)
    if ":" in name:  # module:Id or module:function
        return GameName(name, False, None)
    if rom:
        raise BadInput(f"{name!r}: Atari ids end in -v0, -v4, -v5 or nothing.")
    hint = suggestion(stem, [*map(title, atari_games()), *others])
    raise BadInput(f"unknown game {name[:80]!r}.{hint} `atari-agent games` lists the Atari games.")
