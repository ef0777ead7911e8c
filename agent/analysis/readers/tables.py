"""Reads a CSV log of numbers, which may still be growing or may have been through a spreadsheet."""

import array
import contextlib
import csv
import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from agent.analysis.readers.text import open_text
from agent.errors import BadInput

BLOCK = 1 << 20  # how many characters are parsed at a time, which bounds the memory
_HEADER_WITHIN_LINES = 50
_BLANKS = {"", "na", "n/a", "#n/a", "null", "none", "-", "#num!"}
# Turns typographic and accountants' minus signs into "-", and deletes spaces and apostrophes.
_TO_PLAIN = str.maketrans("\u2212\u2013(", "---", ") \t'\u2019\u200b")
# For each decimal mark, a number that uses it. The other mark may separate thousands.
_NUMBER = {
    decimal: re.compile(rf"[+-]?(\d*|[1-9]\d?\d?(\{thousands}\d{{3}})+)(\{decimal}\d*)?(e.+)?")
    for decimal, thousands in (".,", ",.")
}


class Table(NamedTuple):
    preamble: str  # the lines above the header
    columns: dict[str, np.ndarray]  # blank cells are NaN
    unterminated: bool  # the last row has no line end, so it might be only partly written


class NoHeader(BadInput):
    """The file is not the expected kind of log, since its header lacks the expected columns."""


def column_name(text: str) -> str:
    """The form in which column names are compared: `Total Timesteps` is `total_timesteps`."""
    return re.sub(r"\s+", "_", text.strip(" \t\n\"'\u00a0\u200b\ufeff").lower())


def read_table(
    path: Path, clocks: Sequence[str], wanted: Collection[str], integers: Collection[str]
) -> Table | None:
    """Reads those `wanted` columns that the file has. Returns None if it has no header yet.

    `clocks` are the possible names of the column that counts time or steps. The header is the
    first line that has one of them. `integers` names the columns that hold whole numbers.
    """
    with open_text(path) as file:
        preamble = ""
        for _ in range(_HEADER_WITHIN_LINES):
            line = file.readline(1 << 16)
            delimiter = max(",;\t|", key=line.count)
            names = [column_name(cell) for cell in line.rstrip(f"{delimiter} \n").split(delimiter)]
            if clock := next((name for name in clocks if name in names), None):
                break
            preamble += line
        else:
            if all(line.startswith("#") for line in preamble.split("\n")[:-1] if line.strip()):
                return None
            raise NoHeader(f"{path}: there is no header that names the column {clocks[0]!r}.")
        places = {name: names.index(name) for name in (*wanted, clock) if name in names}
        try:
            columns, unterminated = _RowParser(delimiter, len(names), places, integers).read(file)
        except (ValueError, csv.Error) as error:
            raise BadInput(f"{path}: {error}.") from None
    if unterminated and len(columns[clock]) > 1 and columns[clock][-1] < columns[clock][-2]:
        # The time or step count fell, so the last row was cut off in the middle of that number.
        return Table(preamble, {name: column[:-1] for name, column in columns.items()}, False)
    return Table(preamble, columns, unterminated)


@dataclass
class _RowParser:
    delimiter: str
    width: int  # the number of columns in the header
    places: dict[str, int]  # the index of each wanted column
    integers: Collection[str]
    decimal_mark: str | None = None  # "." or ",", once an unambiguous number like 12,5 is seen

    def read(self, file: IO[str]) -> tuple[dict[str, np.ndarray], bool]:
        """Returns the columns, and whether the last row lacks its line end."""
        columns = {name: array.array("d") for name in self.places}  # cheaper to extend than NumPy's
        following, text = file.read(BLOCK) + file.readline(), ""
        while following:
            text = following
            following = file.read(BLOCK) + file.readline() if text.endswith("\n") else ""
            text = text if following else self._without_cut_row(text)
            for name, values in self._parse(text.split("\n")).items() if text.strip() else ():
                columns[name].frombytes(values.tobytes())
        unterminated = bool(text.rpartition("\n")[2].strip())
        return {name: np.frombuffer(column) for name, column in columns.items()}, unterminated

    def _without_cut_row(self, text: str) -> str:
        """Drops the last row if it lacks columns, or if it stops at a sign or a decimal mark."""
        text = text.rstrip("\0\x1a")  # a power loss can leave zero bytes at the end of a file
        start = text.rstrip(f" \t\n{self.delimiter}").rfind("\n") + 1
        row, line_end, _ = text[start:].partition("\n")
        cells = next(csv.reader([row], delimiter=self.delimiter), [])
        cut = len(cells) < self.width or (not line_end and re.search(r"[-+e.,]$", cells[-1]))
        return text[:start] if cut else text

    def _parse(self, lines: list[str]) -> dict[str, np.ndarray]:
        if self.delimiter == ",":
            with contextlib.suppress(ValueError):  # the fast path, if every cell is a plain number
                numbers = np.loadtxt(lines, delimiter=",", comments=None, ndmin=2)
                if numbers.shape[1] == self.width:
                    return {name: numbers[:, place] for name, place in self.places.items()}
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True)
        rows = [row for row in reader if "".join(row).strip() and not row[0].startswith("# ")]
        for row in rows:
            if len(row) < self.width or any(row[self.width :]):
                shown = self.delimiter.join(row)[:60]
                raise ValueError(f"the row {shown!r} does not fit the header")
        cells = {name: [row[place] or "nan" for row in rows] for name, place in self.places.items()}
        if self.delimiter == ",":
            with contextlib.suppress(ValueError):  # in a comma-separated file, decimals use "."
                return {name: np.array(column, float) for name, column in cells.items()}
        cells = {name: list(map(_plain, column)) for name, column in cells.items()}
        self.decimal_mark = self.decimal_mark or _evident_decimal_mark([*cells.values(), *rows])
        mark = self.decimal_mark or self._likely_decimal_mark(cells)
        return {name: np.array([_number(c, mark, name) for c in cells[name]]) for name in cells}

    def _likely_decimal_mark(self, cells: dict[str, list[str]]) -> str:
        """Guess the decimal mark when every number is ambiguous: 1.250 could be 1.25 or 1250."""
        in_integers = "".join(cell for name in self.integers for cell in cells.get(name, ()))
        if "." in in_integers or "," in in_integers:
            return "," if "." in in_integers else "."
        has_comma = any("," in cell for column in cells.values() for cell in column)
        return "," if has_comma and self.delimiter == ";" else "."


def _plain(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).translate(_TO_PLAIN)


def _evident_decimal_mark(lists_of_cells: list[list[str]]) -> str | None:
    """The decimal mark of the first number that can be read in only one way, such as 12,5."""
    for cell in (_plain(cell).lower() for cells in lists_of_cells for cell in cells):
        if len(marks := [mark for mark in _NUMBER if _NUMBER[mark].fullmatch(cell)]) == 1:
            return marks[0]
    return None


def _number(cell: str, decimal_mark: str, column: str) -> float:
    thousands = "," if decimal_mark == "." else "."
    if cell.lower() in _BLANKS:
        return np.nan
    if thousands not in cell or _NUMBER[decimal_mark].fullmatch(cell):
        with contextlib.suppress(ValueError):
            return float(cell.replace(thousands, "").replace(decimal_mark, "."))
    raise ValueError(f"{cell[:40]!r} in column {column!r} is not a number")
