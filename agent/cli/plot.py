"""Draw learning curves from runs: ours, baselines', Stable-Baselines3's, CleanRL's or others'."""

from collections.abc import Sequence

from agent.analysis.options import PlotOptions as Options
from agent.analysis.results import plot
from agent.cli.flags import Parser
from agent.cli.reading import read_arguments
from agent.errors import BadInput


def run(arguments: Sequence[str]) -> int:
    parser = Parser("plot", __doc__, "DIR... --out FILE [flags]")
    folders, flags = read_arguments(parser, Options, arguments)
    if "out" not in flags:
        raise BadInput("give --out with a .png, .svg or .pdf file.")
    plot(folders, **flags)
    print(f"Wrote {flags['out']}")
    return 0
