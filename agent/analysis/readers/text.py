"""Opens a user's file, and refuses it with a clear message if it is unreadable or too large."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from agent.errors import BadInput

MAX_LOG_BYTES = 1 << 30


@contextlib.contextmanager
def open_binary(path: Path, limit: int = MAX_LOG_BYTES) -> Iterator[Any]:
    try:
        if not path.is_file():  # reading a named pipe could block for ever
            raise BadInput(f"cannot read {path}: it is not a file.")
        if path.stat().st_size > limit:
            raise BadInput(f"{path} is larger than {limit >> 20:,} MiB, the limit for such a file.")
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror or error}.") from None


@contextlib.contextmanager
def open_text(path: Path, limit: int = MAX_LOG_BYTES) -> Iterator[IO[str]]:
    """Decodes UTF-8, UTF-16 or UTF-32. Invalid bytes become the replacement character."""
    with (
        open_binary(path, limit) as binary,
        path.open(encoding=json.detect_encoding(binary.read(4)), errors="replace") as file,
    ):
        yield file


def read_text(path: Path, limit: int = 1 << 20) -> str:
    with open_text(path, limit) as file:
        return file.read()
