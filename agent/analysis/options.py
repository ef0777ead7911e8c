"""The flags of `plot` and `report`, which are also the keywords of their functions."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from agent.analysis.curves import EVALUATION, SCORE, Axes
from agent.config.schema import setting
from agent.errors import BadInput
from agent.storage.atomic import check_output
from agent.storage.logs import NAMES
from envs.protocol import split_list

_INPUTS = (*NAMES, "method.txt")
_MORE_INPUTS = r"evaluation(\..+)?\.json|(?i:.*monitor\.csv)"


@dataclass(frozen=True)
class ReadingOptions:
    suffixes: ClassVar[tuple[str, ...]]
    tabulated: ClassVar[bool]

    out: str | None = setting(None, "the file to write; its suffix is the format", path=True)
    methods: str | None = setting(
        None, "only these methods: names, words of names or patterns, such as a2c,lr=0.1,ppo*"
    )
    title: str | None = setting(None, "a heading for the picture or the page")
    env: str | None = setting(None, "the game, for logs that do not name theirs")
    length_unit: str | None = setting(
        None,
        "what l counts in other trainers' logs; detected if not given",
        choices=("steps", "frames"),
    )
    mix_protocols: bool = setting(False, "pool runs whose protocols differ")

    @property
    def method_patterns(self) -> list[str]:
        """A comma between digits is part of a name, as in hiddens=256,256."""
        parts = re.split(r"(?<!\d),|,(?!\d)", self.methods or "")
        return [part.strip() for part in parts if part.strip()]

    @property
    def by_evaluation(self) -> bool:
        return False

    @property
    def by_last_tenth(self) -> bool:
        return False

    @property
    def tag(self) -> str | None:
        """The column or TensorBoard tag that the user has named as the score."""
        return None

    @property
    def at_equal_length(self) -> bool:
        return False

    @property
    def needs_training_score(self) -> bool:
        return not self.by_evaluation

    def check_out(self) -> None:
        if not self.out:
            return
        out = Path(self.out)
        if out.suffix.lower() not in self.suffixes:
            raise BadInput(f"--out must end in one of {', '.join(self.suffixes)}.")
        if out.name in _INPUTS or re.fullmatch(_MORE_INPUTS, out.name):
            raise BadInput(f"{out.name} is the name of a log: choose another --out.")
        check_output(out)


@dataclass(frozen=True)
class PlotOptions(ReadingOptions):
    suffixes = (".png", ".svg", ".pdf")
    tabulated = False

    x: str = setting(Axes.x, "the horizontal axis", choices=("steps", "frames", "time"))
    y: str = setting(
        Axes.y,
        "score, evaluation (of `evaluate --which all`), a logged column or a TensorBoard tag; "
        "several with commas between",
    )
    window: int = setting(Axes.window, "games over which the score is averaged", 1, 10**9)
    size: str | None = setting(None, "of the whole picture, in inches, such as 6.5x2.5")
    yardstick: bool = setting(False, "also draw the score of the preset best, where we have it")

    @property
    def ys(self) -> list[str]:
        return list(dict.fromkeys(split_list(self.y))) or [SCORE]

    @property
    def inches(self) -> tuple[float, float] | None:
        if self.size is None:
            return None
        sides = re.fullmatch(r"(\d+\.?\d*)\s*[x, ]\s*(\d+\.?\d*)", self.size.strip().lower())
        if not sides or not all(1 <= float(side) <= 50 for side in sides.groups()):
            raise BadInput("--size is a width and a height of 1 to 50 inches, such as 6.5x2.5.")
        return float(sides[1]), float(sides[2])

    @property
    def by_evaluation(self) -> bool:
        return EVALUATION in self.ys

    @property
    def needs_training_score(self) -> bool:
        return self.ys == [SCORE]


@dataclass(frozen=True)
class ReportOptions(ReadingOptions):
    suffixes = (".txt", ".json", ".csv", ".md", ".tex", ".html")
    tabulated = True

    score: str = setting(
        "training",
        "training, a run's last 100 games; last_tenth, those of them in its last tenth; "
        "evaluation, its kept one; or a logged column or TensorBoard tag",
    )
    whole_runs: bool = setting(
        False, "score each run at its own end, not at the length that most runs have"
    )
    label: str = setting("tab:scores", "in a .tex file, the label of the table")
    tables: str = setting(
        "main", "in a .tex file, the one that a paper prints, or all", choices=("main", "all")
    )

    @property
    def by_evaluation(self) -> bool:
        return self.score == "evaluation"

    @property
    def by_last_tenth(self) -> bool:
        return self.score == "last_tenth"

    @property
    def tag(self) -> str | None:
        return None if self.score in ("training", "last_tenth", "evaluation") else self.score

    @property
    def at_equal_length(self) -> bool:
        return not self.whole_runs

    def check_out(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9:._-]{1,100}", self.label):
            raise BadInput("--label takes letters, digits and : . _ -, as in tab:scores.")
        super().check_out()
