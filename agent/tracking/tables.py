"""Following one of a run's CSV files while it grows, and while a recovery cuts it back."""

import math
from collections.abc import Iterator
from pathlib import Path

from agent.tracking.tracker import Row


class GrowingTable:
    def __init__(self, path: Path, after_step: float) -> None:
        self._path, self._step = path, after_step
        self._offset, self._line = 0, b""  # the last line read, and where it began

    def new_rows(self) -> Iterator[Row]:
        """The whole rows of later steps than any so far, without cells that are not finite."""
        if not self._path.exists():
            return
        with self._path.open("rb") as file:
            header = file.readline()
            file.seek(self._offset)
            if not self._offset or file.readline() != self._line:
                file.seek(len(header))
            names = header.decode().strip().split(",")
            while (line := file.readline()).endswith(b"\n"):
                self._offset, self._line = file.tell() - len(line), line
                step, *cells = line.decode().strip().split(",")
                if int(step) > self._step:
                    self._step = int(step)
                    values = (float(cell or "nan") for cell in [step, *cells])
                    row = zip(names, values, strict=True)
                    yield {name: value for name, value in row if math.isfinite(value)}
