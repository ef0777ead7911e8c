"""Resolving what a user gives as `--env` to a game, and to the settings that its id implies."""

import functools
import re
import unicodedata
from typing import NamedTuple

from agent.errors import BadInput, suggestion
from envs.scores import game_sets

MAX_GAMES = 128
# ALE ships these ROMs but has no single-player rules for them.
_UNSUPPORTED = frozenset({"combat", "joust", "maze_craze", "warlords"})
_STICKY_BY_VERSION = {None: None, "0": 0.25, "4": 0.0, "5": 0.25}
_ATARI_ID = re.compile(
    r"(?:ale_py:)?(?P<namespace>ale/)?(?P<game>.+?)(?P<ram>-ram)?"
    r"(?P<skip>noframeskip|deterministic)?(?:-v(?P<version>\d+))?",
    re.DOTALL,
)


class GameName(NamedTuple):
    game: str  # a ROM name, ROM names joined by +, a Gymnasium id, or module:function
    atari: bool
    sticky: float | None  # the chance of a sticky action, or None if the id does not imply one
    ram: bool = False


@functools.cache
def atari_games() -> tuple[str, ...]:
    """The ROM names of all supported games, sorted."""
    from ale_py import roms

    return tuple(sorted(set(roms.get_all_rom_ids()) - _UNSUPPORTED))


def title(rom: str) -> str:
    """space_invaders -> SpaceInvaders."""
    return rom.title().replace("_", "")


def is_atari(game: str) -> bool:
    """Whether a name that `resolve` returned stands for one or more Atari games."""
    return all(rom in atari_games() for rom in game.split("+"))


def title_of(game: str) -> str:
    return title(game) if is_atari(game) else game


def resolve(name: str) -> GameName:
    """Find the game that `name` means. An id's frame skip (as in NoFrameskip) is ignored."""
    name = unicodedata.normalize("NFKC", name).strip()
    if "+" in name or _set_named(name):
        return _resolve_several(name)
    match = _ATARI_ID.fullmatch(name.lower())
    stem, version = (match["game"], match["version"]) if match else (name, None)
    roms = {rom.replace("_", ""): rom for rom in (*atari_games(), *_UNSUPPORTED)}
    rom = roms.get(re.sub(r"[\s_.*'-]", "", stem))
    if rom in _UNSUPPORTED:
        raise BadInput(f"{title(rom)} needs two players. `atari-agent games` lists the games.")
    if match and rom and version in _STICKY_BY_VERSION:
        # As in Gymnasium, an id without a version means the newest version.
        newest = "5" if match["namespace"] else "4" if match["skip"] else None
        return GameName(rom, True, _STICKY_BY_VERSION[version or newest], bool(match["ram"]))
    from envs.registry import gymnasium_ids

    # Try Gymnasium's other ids, some of which share an Atari game's name, as Blackjack-v1 does.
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


def _set_named(name: str) -> tuple[str, ...]:
    return game_sets().get(re.sub(r"[\s_-]", "", name.lower()), ())


def _resolve_several(name: str) -> GameName:
    """Resolve the games that one agent plays together, such as Pong+Breakout or atari5."""
    parts = [part for part in map(str.strip, name.split("+", MAX_GAMES)) if part]
    if not 0 < len(parts) <= MAX_GAMES:
        raise BadInput(f"one agent plays 1 to {MAX_GAMES} games, with + between them.")
    games = [resolve(game) for part in parts for game in _set_named(part) or [part]]
    roms = [each.game for each in games]
    if others := [each.game for each in games if not each.atari]:
        raise BadInput(f"only Atari games can share a network, and {others[0]} is not one.")
    if twice := [rom for rom in roms if roms.count(rom) > 1]:
        raise BadInput(f"{title(twice[0])} is listed twice.")
    if len({each.ram for each in games}) > 1:
        raise BadInput("games cannot share a network if some show their RAM and some a screen.")
    if len(sticky := {each.sticky for each in games} - {None}) > 1:
        raise BadInput(
            "these ids differ in sticky actions, but all games of an agent share that setting."
        )
    return GameName("+".join(roms), True, next(iter(sticky), None), games[0].ram)
