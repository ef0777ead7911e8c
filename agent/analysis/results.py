"""`plot` and `report` as functions. The two commands are thin over them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from agent.analysis import formats, page
from agent.analysis.curves import Axes
from agent.analysis.latex import as_latex
from agent.analysis.options import PlotOptions, ReadingOptions, ReportOptions
from agent.analysis.ranking import rank
from agent.analysis.report import build_report
from agent.analysis.selection import Selection, select_runs
from agent.config.schema import settings_of
from agent.errors import BadInput, suggestion
from agent.messages import note, warn
from agent.storage.atomic import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Folder = str | os.PathLike[str]
Options = TypeVar("Options", bound=ReadingOptions)

_WRITERS = {
    ".txt": formats.as_text,
    ".json": formats.as_json,
    ".csv": formats.as_csv,
    ".md": formats.as_markdown,
}


@dataclass(frozen=True, repr=False)
class Report:
    """Prints as the command's text, and shows as tables in a notebook."""

    figures: dict[str, Any]  # the object of `report --json`

    @property
    def table(self) -> list[dict[str, Any]]:
        """A row for each game and method, as `pandas.DataFrame` takes them."""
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
        return page.as_html(self.figures, (), notebook=True)


def plot(*folders: Folder | Iterable[Folder], **flags: Any) -> "Figure":
    """Draw the learning curves of the runs in or below `folders`, each a path or "LABEL=DIR".

    The keywords are the flags of `atari-agent plot`. With `out`, the picture is also written.
    """
    options = _options(PlotOptions, flags)
    inches, groups = options.inches, _select(folders, options).groups
    from agent.analysis.drawing import render
    from agent.analysis.plots import draw_curves

    shared = options.window, options.length_unit, options.yardstick
    axes = [Axes(options.x, y, *shared) for y in options.ys]
    figure = draw_curves(groups, axes, note, options.title, inches)
    if options.out:
        _write(Path(options.out), render(figure, Path(options.out).suffix[1:].lower()))
    return figure


def report(*folders: Folder | Iterable[Folder], **flags: Any) -> Report:
    """Tabulate and rank the runs in or below `folders`, each a path or "LABEL=DIR".

    The keywords are the flags of `atari-agent report`. With `out`, the report is also written.
    """
    options = _options(ReportOptions, flags)
    selection = _select(folders, options)
    ranking = rank(selection.groups)
    figures = build_report(selection, ranking, options.title)
    if options.out:
        if (suffix := Path(options.out).suffix.lower()) in _WRITERS:
            text = _WRITERS[suffix](figures)
        elif suffix == ".tex":
            text = as_latex(figures, options.label, options.tables == "all")
        else:
            from agent.analysis.illustrations import illustrate

            axes = Axes(length_unit=options.length_unit)
            text = page.as_html(figures, illustrate(figures, selection.groups, ranking, axes, note))
        _write(Path(options.out), text.encode(errors="replace"))
    return Report(figures)


def _options(kind: type[Options], flags: Mapping[str, Any]) -> Options:
    declared, values = settings_of(kind), {}
    for name, value in flags.items():
        if name not in declared:
            raise BadInput(f"unknown keyword {name}.{suggestion(name, declared)}")
        if isinstance(value, list | tuple):
            value = ", ".join(map(str, value))
        if value is not None:
            plain = os.fspath(value) if isinstance(value, os.PathLike) else value
            values[name] = declared[name].parse(plain)
    options = kind(**values)
    options.check_out()
    return options


def _select(folders: Sequence[Folder | Iterable[Folder]], options: ReadingOptions) -> Selection:
    lists = ([each] if isinstance(each, str | os.PathLike) else each for each in folders)
    if not (paths := [os.fspath(path) for each in lists for path in each]):
        raise BadInput("give a run directory, or a folder of them.")
    selection = select_runs(paths, options)
    for warning in selection.warnings:
        warn(warning)
    return selection


def _write(path: Path, content: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)
