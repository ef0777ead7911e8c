"""Numbers as spreadsheets write them: decimal commas, grouped thousands, accountants' minus."""

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence

import numpy as np

Cells = Mapping[str, Sequence[str]]  # by column

_BLANKS = {"", "na", "n/a", "#n/a", "null", "none", "-", "#num!"}
_NOISE = str.maketrans("\u2212\u2013", "--", " \t'\u00a0\u202f\u2019\u200b\x1a")
_GROUPED = r"[+-]?[1-9]\d{{0,2}}(\{0}\d{{3}})+(\{1}\d*)?"
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


class Numerals:
    """Reads the cells of one file, block by block. `whole` names its columns of integers."""

    def __init__(self, whole: Collection[str], delimiter: str) -> None:
        self._whole, self._delimiter = whole, delimiter
        self._decimal: str | None = None

    def parse(self, cells: Cells) -> dict[str, np.ndarray]:
        """Blank cells become NaN. A ValueError names any other cell that is not a number."""
        cells = {
            name: [unicodedata.normalize("NFKC", cell).translate(_NOISE) for cell in column]
            for name, column in cells.items()
        }
        self._decimal = self._decimal or _evident_decimal_mark(cells, self._whole)
        commas = any("," in cell for column in cells.values() for cell in column)
        decimal = self._decimal or ("," if commas and self._delimiter == ";" else ".")
        return {name: _parse_column(column, decimal, name) for name, column in cells.items()}


def _evident_decimal_mark(cells: Cells, whole: Collection[str]) -> str | None:
    """From the first number that can be read only one way."""
    for name, column in cells.items():
        for cell in column:
            if not (marks := re.findall("[.,]", cell)):
                continue
            other = "," if marks[-1] == "." else "."
            if not _EITHER_WAY.fullmatch(cell):
                return other if marks.count(marks[-1]) > 1 else marks[-1]
            # 900.000 may be a float's format, and any other column would show that.
            if name in whole and (not cell.endswith("000") or cells.keys() <= {*whole}):
                return other
    return None


def _parse_column(column: Sequence[str], decimal: str, name: str) -> np.ndarray:
    thousands = "," if decimal == "." else "."
    grouped = re.compile(_GROUPED.format(thousands, decimal))

    def parse(cell: str) -> float:
        if cell.lower() in _BLANKS:
            return np.nan
        try:
            if cell.startswith("(") and cell.endswith(")"):
                return -parse(cell[1:-1].strip("()"))
            if thousands in cell and not grouped.fullmatch(cell):
                raise ValueError
            return float(cell.replace(thousands, "").replace(decimal, "."))
        except ValueError:
            raise ValueError(f"{cell[:40]!r} in column {name!r} is not a number") from None

    return np.fromiter(map(parse, column), float, len(column))
