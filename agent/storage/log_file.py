"""An append-only log, and the proof that it is still the one that a checkpoint saw."""

import contextlib
import os
import re
import shlex
import struct
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, NamedTuple

from agent.errors import BadInput
from agent.storage.atomic import sync_directory

_BLOCK = 1 << 20  # also the most bytes in a record
NUMBER = rb"(?:-?(?:\d+(?:\.\d*[1-9])?(?:e[-+]\d+)?|inf)|nan)"  # as the format g writes one
_TORN_ROW = re.compile(rb"[-+.,\deinfa]*")


class Mark(NamedTuple):
    """How far a log had come."""

    records: int = 0
    size: int | None = 0  # in bytes; a checkpoint of version 0.1 has only the count of records
    crc32: int = 0


class Heading(NamedTuple):
    """A line at the top of a table."""

    start: bytes
    rest: bytes = b""  # a regular expression


class ForeignLog(Exception):
    """A log holds something that no run wrote. The message says what."""


# From the file's position, which is after this many records, yields each whole record.
Reader = Callable[[IO[bytes], int], Iterator[bytes]]


def table_reader(*headings: Heading, cells: bytes = b"") -> Reader:
    """A row matches `cells`, or else is a step and a number for each other name of the header."""

    def read(file: IO[bytes], before: int) -> Iterator[bytes]:
        position = file.tell()
        file.seek(0)
        commas = [file.readline(_BLOCK) for _ in headings][-1].count(b",")
        row = re.compile((cells or rb"\d+(?:,%s?){%d}" % (NUMBER, commas)) + b"\n")
        file.seek(position)
        for index, line in enumerate(iter(lambda: file.readline(_BLOCK), b""), before):
            torn = line.rstrip(b"\0")  # a power loss may leave zeros where the data was to go
            if index < len(headings):
                start, rest = headings[index]
                pattern = re.escape(start) + rest
                whole = re.fullmatch(pattern + b"\n", line)
                cut_short = start.startswith(torn) or re.fullmatch(pattern + b",?", torn)
            else:
                whole = row.fullmatch(line)
                cut_short = _TORN_ROW.fullmatch(torn)
            if whole:
                yield line
            elif not cut_short:
                raise ForeignLog(f"line {index + 1:,} is not as a run writes it")

    return read


def read_events(file: IO[bytes], before: int) -> Iterator[bytes]:
    """TensorBoard's records: a length, the data, and a checksum after each."""
    from tensorboard.summary.writer.record_writer import masked_crc32c

    while len(head := file.read(12)) == 12 and any(head):
        length, checksum = struct.unpack("<QI", head)
        if checksum != masked_crc32c(head[:8]) or length > _BLOCK:
            raise ForeignLog("it holds more than TensorBoard's events")
        if len(body := file.read(length + 4)) == length + 4:
            yield head + body


def verify(path: Path, read: Reader, mark: Mark) -> Mark:
    """Where writing goes on: at `mark`, or at the start if the log is gone. Changes nothing.

    What follows the mark will be cut off, so it must be records such as a run writes.
    """
    try:
        if not path.exists() or not path.stat().st_size:
            return Mark()
        with path.open("rb") as file:
            found = _measure(file, read, mark)
            file.seek(found.size or 0)
            for _ in read(file, found.records):
                pass
            return found
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}.") from None
    except ForeignLog as reason:
        raise BadInput(
            f"{path} has been changed since the run wrote it ({reason}), so it is left alone.\n"
            "To resume, put the original back, or move the file away and the log starts again: "
            + shlex.join(["mv", str(path), f"{path}.changed"])
        ) from None


def _measure(file: IO[bytes], read: Reader, mark: Mark) -> Mark:
    records = size = crc32 = 0
    if mark.size is None:
        for _, record in zip(range(mark.records), read(file, 0), strict=False):
            records, size, crc32 = records + 1, size + len(record), zlib.crc32(record, crc32)
    else:
        records = mark.records
        while block := file.read(min(_BLOCK, mark.size - size)):
            size, crc32 = size + len(block), zlib.crc32(block, crc32)
    if records < mark.records or size < (mark.size or 0):
        raise ForeignLog("it is shorter than at the checkpoint")
    if mark.size is not None and crc32 != mark.crc32:
        raise ForeignLog("its checksum differs")
    return Mark(records, size, crc32)


class LogFile:
    """Opening it cuts it back to `mark`, which must come from `verify`."""

    def __init__(self, path: Path, mark: Mark) -> None:
        path.parent.mkdir(exist_ok=True)
        self.path, self.mark = path, mark
        self._file = path.open("ab")
        self._file.truncate(mark.size)
        sync_directory(path.parent)

    def write(self, record: bytes) -> None:
        try:
            self._file.write(record)
            self._file.flush()
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self.path)) from None
        records, size, crc32 = self.mark
        self.mark = Mark(records + 1, (size or 0) + len(record), zlib.crc32(record, crc32))

    def write_row(self, *cells: object) -> None:
        self.write(",".join(map(str, cells)).encode() + b"\n")

    def sync(self) -> None:
        os.fsync(self._file.fileno())

    def close(self) -> None:
        with contextlib.suppress(OSError):  # a write that failed has been reported already
            self._file.close()
