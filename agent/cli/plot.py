"""Draw learning curves from runs: ours, baselines', Stable-Baselines3's, CleanRL's or others'."""

from collections.abc import Sequence

from agent.analysis.results import FOLDERS_HELP, PlotOptions, plot
from agent.cli.flags import Parser, parse_flags
from agent.config.schema import settings_of
from agent.errors import BadInput


def run(arguments: Sequence[str]) -> int:
    parser = Parser("plot", __doc__, "DIR... --out FILE [flags]")
    parser.add_argument("folders", nargs="+", metavar="DIR", help=FOLDERS_HELP)
    flags = parse_flags(parser, settings_of(PlotOptions), arguments)
    if "out" not in flags:
        raise BadInput("give --out with a .png, .svg or .pdf file.")
    plot(flags.pop("folders"), **flags)
    print(f"Wrote {flags['out']}")
    return 0
