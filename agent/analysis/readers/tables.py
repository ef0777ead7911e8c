"""Reading a CSV log as it is really found: still growing, cut short, or saved by a spreadsheet."""

import array
import contextlib
import csv
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from agent.analysis.readers.numerals import Numerals
from agent.analysis.readers.text import open_text
from agent.errors import BadInput

BLOCK = 1 << 20  # characters held as text at a time
_LONGEST_ROW = 1 << 23
_HEADER_WITHIN = 50  # lines
_PADDING = "\0\x1a"  # a power loss can leave zeros where the last rows should be


@dataclass(frozen=True)
class Table:
    preamble: str  # the lines above the header
    columns: dict[str, np.ndarray]  # blank cells are NaN
    open_ended: bool  # the last row has no line end, so its last cell may be cut short


class NoHeader(BadInput):
    """The file is of another kind."""


class _Header(NamedTuple):
    preamble: str
    delimiter: str
    names: list[str]


def column_name(text: str) -> str:
    """The form in which names are compared: `Total Timesteps` is `total_timesteps`."""
    return re.sub(r"\s+", "_", text.strip(" \t\n\"'\u00a0\u200b\ufeff").lower())


def read_table(
    path: Path, marker: Collection[str], wanted: Collection[str], whole: Collection[str] = ()
) -> Table | None:
    """The `wanted` columns that exist, below the first row that names a column of `marker`.

    `whole` columns hold integers. None if there is no header yet.
    """
    with open_text(path) as file:
        try:
            header = _find_header(file, marker)
            return header and _read_rows(file, header, wanted, whole)
        except LookupError as column:
            raise NoHeader(f"{path}: there is no header that names the column {column}.") from None
        except (ValueError, csv.Error) as error:
            raise BadInput(f"{path}: {error}.") from None


def _find_header(file: IO[str], marker: Collection[str]) -> _Header | None:
    preamble = ""
    for _ in range(_HEADER_WITHIN):
        line = file.readline(1 << 16)
        delimiter = max(",;\t|", key=line.count)
        names = [column_name(cell) for cell in line.split(delimiter)]
        if not set(marker).isdisjoint(names):
            while not names[-1]:
                names.pop()
            return _Header(preamble, delimiter, names)
        preamble += line
    if all(line.startswith("#") for line in preamble.split("\n")[:-1] if line.strip()):
        return None
    raise KeyError(next(iter(marker)))


def _read_rows(
    file: IO[str], header: _Header, wanted: Collection[str], whole: Collection[str]
) -> Table:
    places = {name: header.names.index(name) for name in wanted if name in header.names}
    columns = {name: array.array("d") for name in places}  # these grow in place
    numerals, open_ended = Numerals(whole, header.delimiter), False
    for block in _blocks(file, header):
        for name, values in _parse_block(block.split("\n"), header, places, numerals).items():
            columns[name].frombytes(values.tobytes())
        open_ended = not block.endswith("\n")
    arrays = {name: np.frombuffer(column) for name, column in columns.items()}
    return Table(header.preamble, arrays, open_ended)


def _blocks(file: IO[str], header: _Header) -> Iterator[str]:
    """Whole rows. The last one is held back until it is known to have every column."""
    done, held = "", ""
    while text := file.read(BLOCK):
        if done.strip():
            yield done
        text = held + text
        cut = text.rstrip(f"{_PADDING} \t\n{header.delimiter}").rfind("\n") + 1
        done, held = text[:cut], text[cut:]
        if len(held) > _LONGEST_ROW:
            raise ValueError("a row is millions of characters long")
    last, line_end, _ = held.rstrip(_PADDING).partition("\n")
    cells, width = next(csv.reader([last], delimiter=header.delimiter), []), len(header.names)
    if len(cells) >= width and (line_end or not re.search(r"[-+e.,]$", cells[width - 1].strip())):
        done += last + line_end
    if done.strip():
        yield done


def _parse_block(
    lines: list[str], header: _Header, places: dict[str, int], numerals: Numerals
) -> dict[str, np.ndarray]:
    width, plain = len(header.names), header.delimiter == ","
    if plain:
        with contextlib.suppress(ValueError):  # as the trainers write it: numbers throughout
            numbers = np.loadtxt(lines, delimiter=",", comments=None, ndmin=2)
            if numbers.shape[1] == width:
                return {name: numbers[:, place] for name, place in places.items()}
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True)
    rows = [row for row in reader if "".join(row).strip() and not row[0].startswith("# ")]
    for row in rows:
        if len(row) < width or any(row[width:]):
            shown = header.delimiter.join(row)[:60]
            raise ValueError(f"the row {shown!r} does not fit the header")
    cells = {name: [row[place] or "nan" for row in rows] for name, place in places.items()}
    if plain:
        with contextlib.suppress(ValueError):  # 1.250 between commas is never a thousand
            return {name: np.array(column, float) for name, column in cells.items()}
    return numerals.parse(cells)
