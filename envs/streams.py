"""Output that nobody reads any more must not stop the work."""

import io
import sys
from typing import Any


class _ForgivingFile(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data) or len(data)
        except OSError:
            return len(data)


def forgive_closed_streams() -> None:
    """From now on, what cannot be written to standard output or error is dropped."""
    for name, descriptor in (("stdout", 1), ("stderr", 2)):
        stream = io.BufferedWriter(_ForgivingFile(descriptor, "w", closefd=False))
        encoding = getattr(getattr(sys, name), "encoding", "utf-8")
        setattr(sys, name, io.TextIOWrapper(stream, encoding, "backslashreplace", None, True))
