"""The functions `plot` and `report`, which the commands of those names call, and their options."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from agent.analysis import formats, selection
from agent.analysis.curves import EVALUATION, SCORE, Axes
from agent.analysis.grouping import Groups, group_runs, keep_methods, runs_of
from agent.analysis.latex import as_latex
from agent.analysis.lengths import at_equal_length
from agent.analysis.logs import METHOD_FILE, LoggedRun, load_runs
from agent.analysis.ranking import rank
from agent.analysis.readers.folders import Warn
from agent.analysis.report import build_report
from agent.analysis.words import printable
from agent.config.schema import setting, settings_of
from agent.errors import BadInput, suggestion
from agent.messages import warn
from agent.storage.atomic import check_output, replacing
from agent.storage.logs import NAMES
from envs.protocol import split_list

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Folder = str | os.PathLike[str]
FOLDERS_HELP = "runs, or folders of runs; LABEL=DIR names the method"
_MORE_LOG_NAMES = r"evaluation(\..+)?\.json|(?i:.*monitor\.csv)"


@dataclass(frozen=True)
class ReadingOptions:
    """The flags that `plot` and `report` share."""

    suffixes: ClassVar[tuple[str, ...]]

    out: str | None = setting(None, "the file to write; its suffix chooses the format", path=True)
    methods: str | None = setting(
        None, "keep only these methods: names, words of names or patterns, such as a2c,lr=0.1,ppo*"
    )
    title: str | None = setting(None, "a heading for the picture or the page")
    env: str | None = setting(None, "the game, for logs that do not name theirs")
    length_unit: str | None = setting(
        None,
        "what the episode length l counts in Stable-Baselines3's monitor files",
        choices=("steps", "frames"),
    )
    mix_protocols: bool = setting(False, "compare and average runs whose protocols differ")

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        declared, values = settings_of(cls), {}
        for name, value in keywords.items():
            if name not in declared:
                raise BadInput(f"unknown keyword {name}.{suggestion(name, declared)}")
            if isinstance(value, list | tuple):
                value = ", ".join(map(str, value))
            if value is not None:
                plain = os.fspath(value) if isinstance(value, os.PathLike) else value
                values[name] = declared[name].parse(plain)
        if values.get("out"):
            out = Path(values["out"])
            if out.suffix.lower() not in cls.suffixes:
                raise BadInput(f"--out must end in one of {', '.join(cls.suffixes)}.")
            if out.name in (*NAMES, METHOD_FILE) or re.fullmatch(_MORE_LOG_NAMES, out.name):
                raise BadInput(f"{out.name} is the name of a log: choose another --out.")
            check_output(out)
        return cls(**values)


@dataclass(frozen=True)
class PlotOptions(ReadingOptions):
    suffixes = (".png", ".svg", ".pdf")

    x: str = setting(Axes.x, "the horizontal axis", choices=("steps", "frames", "time"))
    y: str = setting(
        Axes.y,
        "what to draw: score, evaluation (saved by `evaluate --which all`), a logged column or a "
        "TensorBoard tag; separate several with commas",
    )
    window: int = setting(Axes.window, "how many episodes the score is averaged over", 1, 10**9)
    size: str | None = setting(None, "the size of the whole picture in inches, such as 6.5x2.5")
    yardstick: bool = setting(False, "also draw our measured curve of the preset best, if any")
    aggregate: bool = setting(
        False, "draw one curve for all games: the interquartile mean, with its 95% interval"
    )
    whole_runs: bool = setting(
        False, "with --aggregate, draw each run to its own end, not to the length that most have"
    )


@dataclass(frozen=True)
class ReportOptions(ReadingOptions):
    suffixes = (".txt", ".json", ".csv", ".md", ".tex", ".html")

    score: str = setting(
        "training",
        "what a run is scored by: training (its last 100 episodes), last_tenth (those of them in "
        "the last tenth of the run), evaluation (saved by `evaluate`), or a logged column or tag",
    )
    whole_runs: bool = setting(
        False, "score each run at its own end, not at the length that most runs have"
    )
    published: bool = setting(
        True, "show random, human and published scores, where their rules and steps fit the runs'"
    )
    label: str = setting("tab:scores", "the table's label in a .tex file")
    tables: str = setting(
        "main", "write only the main table to a .tex file, or all tables", choices=("main", "all")
    )


@dataclass(frozen=True, repr=False)
class Report:
    """What `report` returns. It prints as the command's text, and shows as tables in a notebook."""

    figures: dict[str, Any]  # the object that `report --json` prints

    @property
    def table(self) -> list[dict[str, Any]]:
        """A row for each game and method, in a form that `pandas.DataFrame` accepts."""
        return list(self.figures["table"])

    @property
    def verdict(self) -> str:
        return str(self.figures["verdict"])

    @property
    def text(self) -> str:
        return formats.as_text(self.figures)

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        return formats.as_html(self.figures, (), notebook=True)


def plot(*folders: Folder | Iterable[Folder], **flags: Any) -> "Figure":
    """Draw the learning curves of the runs in or below `folders`, each a path or "LABEL=DIR".

    The keywords are the flags of `atari-agent plot`. With `out`, the picture is also written.
    """
    options = PlotOptions.from_keywords(flags)
    ys, inches = list(dict.fromkeys(split_list(options.y))) or [SCORE], _inches(options.size)
    if options.aggregate and (ys not in ([SCORE], [EVALUATION]) or options.yardstick):
        raise BadInput("--aggregate draws either --y score or --y evaluation, and no --yardstick.")
    runs = load_runs(_paths(folders), options.env, _warn, options.length_unit, ys == [SCORE])
    if EVALUATION in ys:
        runs = selection.with_evaluations(runs, _warn, curve=True)
    groups = _as_seeds(runs, options, _warn)
    if options.aggregate and not options.whole_runs:
        groups = at_equal_length(groups, _warn)
    selection.doubted_methods(groups, _warn)
    from agent.analysis.drawing import render
    from agent.analysis.efficiency import draw_aggregate
    from agent.analysis.plots import draw_curves

    views = [Axes(options.x, y, options.window, options.yardstick) for y in ys]
    if options.aggregate:
        figure = draw_aggregate(groups, views[0], options.title, inches)
    else:
        figure = draw_curves(groups, views, options.title, inches)
    if options.out:
        with replacing(Path(options.out)) as draft:
            draft.write_bytes(render(figure, Path(options.out).suffix[1:].lower()))
    return figure


def report(*folders: Folder | Iterable[Folder], **flags: Any) -> Report:
    """Tabulate and rank the runs in or below `folders`, each a path or "LABEL=DIR".

    The keywords are the flags of `atari-agent report`. With `out`, the report is also written.
    """
    options, warnings = ReportOptions.from_keywords(flags), []
    if not re.fullmatch(r"[A-Za-z0-9:._-]{1,100}", options.label):
        raise BadInput("--label takes letters, digits and : . _ -, as in tab:scores.")

    def record(warning: str) -> None:
        warnings.append(printable(warning))
        _warn(warning)

    evaluated = options.score == "evaluation"
    tag = None if options.score in ("training", "last_tenth", "evaluation") else options.score
    runs = load_runs(_paths(folders), options.env, record, options.length_unit, not evaluated, tag)
    runs = selection.with_evaluations(runs, record) if evaluated else runs
    runs = [replace(run, by_last_tenth=options.score == "last_tenth") for run in runs]
    whole = _as_seeds(runs, options, record)
    groups = whole if options.whole_runs else at_equal_length(whole, record)
    ranking = rank(groups)
    doubted = selection.doubted_methods(groups, record)
    figures = build_report(groups, ranking, doubted, options.published)
    figures["title"] = options.title and printable(options.title)
    figures |= {"score": "tag" if tag else options.score, "warnings": warnings}
    if options.out:
        if (suffix := Path(options.out).suffix.lower()) == ".html":
            from agent.analysis.comparisons import pictures_of

            text = formats.as_html(figures, pictures_of(figures, whole, ranking))
        elif suffix == ".tex":
            text = as_latex(figures, options.label, options.tables == "all")
        else:
            text = formats.WRITERS[suffix](figures)
        with replacing(Path(options.out)) as draft:
            draft.write_bytes(text.encode(errors="replace"))
    return Report(figures)


def _warn(warning: str) -> None:
    warn(printable(warning))


def _paths(folders: Sequence[Folder | Iterable[Folder]]) -> list[str]:
    lists = ([each] if isinstance(each, str | os.PathLike) else each for each in folders)
    if not (paths := [os.fspath(path) for each in lists for path in each]):
        raise BadInput("give a run directory, or a folder of them.")
    return paths


def _inches(size: str | None) -> tuple[float, float] | None:
    if size is None:
        return None
    sides = re.fullmatch(r"(\d+\.?\d*)\s*[x, ]\s*(\d+\.?\d*)", size.strip().lower())
    if not sides or not all(1 <= float(side) <= 50 for side in sides.groups()):
        raise BadInput("--size is a width and a height of 1 to 50 inches, such as 6.5x2.5.")
    return float(sides[1]), float(sides[2])


def _as_seeds(runs: Sequence[LoggedRun], options: ReadingOptions, warn: Warn) -> Groups:
    """Groups runs by game and method, applies --methods, refuses mixed game rules, drops copies."""
    groups = keep_methods(group_runs(runs), options.methods or "")
    if not options.mix_protocols:
        selection.check_protocols(runs_of(groups))
    return selection.without_copies(groups, warn)
