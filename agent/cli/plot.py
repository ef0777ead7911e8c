"""Draw learning curves from run directories, and from baselines' or Stable-Baselines3's logs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from agent.analysis.curves import Axes
from agent.cli.flags import Parser
from agent.cli.reading import ReadingOptions, read_arguments, read_groups
from agent.config.schema import setting
from agent.display.terminal import note
from agent.runs.atomic import replacing
from envs.errors import BadInput


@dataclass(frozen=True)
class Options(ReadingOptions):
    x: str = setting(Axes.x, "the horizontal axis", choices=("steps", "frames", "time"))
    y: str = setting(Axes.y, "the score, or any column of progress.csv or evaluations.csv")
    window: int = setting(Axes.window, "games over which the score is averaged", 1, 10**9)


def run(arguments: Sequence[str]) -> int:
    parser = Parser("plot", __doc__, "DIR... --out FILE [flags]")
    options, folders = read_arguments(parser, Options, (".png", ".svg", ".pdf"), arguments)
    if not options.out:
        raise BadInput("give --out with a .png, .svg or .pdf file.")
    groups, _ = read_groups(options, folders)
    from agent.analysis.plots import render_curves

    out, axes = Path(options.out), Axes(options.x, options.y, options.window, options.length_unit)
    picture = render_curves(groups, axes, out.suffix[1:].lower(), note)
    with replacing(out) as draft:
        draft.write_bytes(picture)
    print(f"Wrote {out}")
    return 0
