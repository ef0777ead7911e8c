"""Reading a CSV log as it is really found: still growing, cut short, or saved by a spreadsheet."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from agent.config.files import decode_text
from envs.errors import BadInput

MAX_FILE_BYTES = 1 << 30
_HEADER_WITHIN = 50  # lines
_BLANKS = {"", "na", "n/a", "#n/a", "null", "none", "-", "#num!"}
_NOISE = str.maketrans("\u2212\u2013", "--", " \t'\u00a0\u202f\u2019\u200b\x1a")
_GROUPED = r"[+-]?[1-9]\d{{0,2}}(\{0}\d{{3}})+(\{1}\d*)?"
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class Table:
    preamble: str  # the lines above the header
    columns: dict[str, np.ndarray]  # blank cells are NaN
    open_ended: bool  # the last row has no line end, so its last cell may be cut short


def read_table(
    path: Path, marker: Collection[str], wanted: Collection[str], whole: Collection[str] = ()
) -> Table | None:
    """The `wanted` columns that exist, below the first row that names a column of `marker`.

    Names are matched in lower case. `whole` columns hold integers. None if there is no header yet.
    """
    text = _read_text(path)
    stream, preamble = io.StringIO(text), ""
    for line in (stream.readline() for _ in range(_HEADER_WITHIN)):
        delimiter = max(",;\t|", key=line.count)
        header = [
            cell.strip(" \t\n\"'\u00a0\u200b\ufeff").lower() for cell in line.split(delimiter)
        ]
        if not set(marker).isdisjoint(header):
            break
        preamble += line
    else:
        if all(line.startswith("#") for line in text.split("\n")[:-1] if line.strip()):
            return None
        raise BadInput(f"{path} has no header that names the column {next(iter(marker))!r}.")
    while not header[-1]:
        header.pop()
    places = {name: header.index(name) for name in wanted if name in header}
    try:
        reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True)
        rows = [row for row in reader if "".join(row).strip() and not row[0].startswith("# ")]
    except csv.Error as error:
        raise BadInput(f"{path} is not a readable CSV file: {error}.") from None
    open_ended = not text.endswith("\n")
    if rows and (
        len(rows[-1]) < len(header) or (open_ended and not _complete(rows[-1][len(header) - 1]))
    ):
        rows, open_ended = rows[:-1], False
    for row in rows:
        if len(row) != len(header) and (len(row) < len(header) or any(row[len(header) :])):
            raise BadInput(f"{path}: the row {delimiter.join(row)[:60]!r} does not fit the header.")
    cells = {name: [row[place] for row in rows] for name, place in places.items()}
    return Table(preamble, _to_numbers(cells, whole, delimiter, path), open_ended)


def _read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise BadInput(f"{path} is larger than 1 GiB, the limit for a log.")
        # A power loss can leave zeros where the last rows should be.
        return decode_text(path.read_bytes()).rstrip("\0\x1a")
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}.") from None


def _complete(cell: str) -> bool:
    return not re.search(r"(^|[-+e.,])$", cell.strip())


def _to_numbers(
    cells: dict[str, list[str]], whole: Collection[str], delimiter: str, path: Path
) -> dict[str, np.ndarray]:
    if delimiter == ",":
        try:
            return {name: np.array(column, float) for name, column in cells.items()}
        except ValueError:
            pass
    cells = {
        name: [unicodedata.normalize("NFKC", cell).translate(_NOISE) for cell in column]
        for name, column in cells.items()
    }
    decimal = _decimal_mark(cells, whole, delimiter)
    return {name: _parse_column(column, decimal, name, path) for name, column in cells.items()}


def _decimal_mark(cells: dict[str, list[str]], whole: Collection[str], delimiter: str) -> str:
    """From the first number that can be read only one way; failing that, from the delimiter."""
    for name, column in cells.items():
        for cell in column:
            if not (marks := re.findall("[.,]", cell)):
                continue
            other = "," if marks[-1] == "." else "."
            if not _EITHER_WAY.fullmatch(cell):
                return other if marks.count(marks[-1]) > 1 else marks[-1]
            if name in whole and not cell.endswith("000"):
                return other
    commas = any("," in cell for column in cells.values() for cell in column)
    return "," if commas and delimiter == ";" else "."


def _parse_column(column: Sequence[str], decimal: str, name: str, path: Path) -> np.ndarray:
    thousands = "," if decimal == "." else "."
    grouped = re.compile(_GROUPED.format(thousands, decimal))

    def parse(cell: str) -> float:
        if cell.lower() in _BLANKS:
            return np.nan
        try:
            if cell.startswith("(") and cell.endswith(")"):  # an accountant's minus
                return -parse(cell[1:-1].strip("()"))
            if thousands in cell and not grouped.fullmatch(cell):
                raise ValueError
            return float(cell.replace(thousands, "").replace(decimal, "."))
        except ValueError:
            raise BadInput(f"{path}: {cell[:40]!r} in column {name!r} is not a number.") from None

    return np.fromiter(map(parse, column), float, len(column))
