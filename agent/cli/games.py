"""List the Atari games, one a line. In a terminal, those with a pretrained agent are marked."""

import sys
from collections.abc import Sequence

from agent.cli.flags import Parser, parse_flags
from agent.config.schema import Setting
from agent.storage.finding import pretrained_agents
from envs.names import atari_games, title

_ONLY = Setting("list only the games with a pretrained agent", name="pretrained", kind=bool)


def run(arguments: Sequence[str]) -> int:
    flags = parse_flags(Parser("games", __doc__), {"pretrained": _ONLY}, arguments)
    agents = pretrained_agents()
    for game in agents if flags.get("pretrained") else atari_games():
        marked = game in agents and sys.stdout.isatty()  # a script should get only the names
        print(f"{title(game):<20}pretrained:{game}" if marked else title(game))
    return 0
