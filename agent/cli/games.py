"""List the Atari games, one a line."""

from collections.abc import Sequence

from agent.cli.flags import Parser
from envs.names import atari_games, title


def run(arguments: Sequence[str]) -> int:
    Parser("games", __doc__, "").parse_args(arguments)
    print("\n".join(map(title, atari_games())))
    return 0
