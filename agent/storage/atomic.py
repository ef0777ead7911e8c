"""Writing a file so that a crash at any instant leaves the old one or the new one."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from agent.errors import DISK_FULL, BadInput

PARTIAL_SUFFIX = ".partial"


def write_atomically(path: Path, *pieces: bytes | memoryview) -> None:
    partial = path.with_name(f".{path.name}{PARTIAL_SUFFIX}")
    try:
        with partial.open("wb") as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        with contextlib.suppress(OSError):
            partial.unlink()
        raise OSError(error.errno, error.strerror, str(path)) from None
    sync_directory(path.parent)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary path with the same suffix. It becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.stem}{PARTIAL_SUFFIX}{path.suffix}")
    shutil.rmtree(draft, ignore_errors=True)  # a killed command may have left a directory here
    try:
        yield draft
        if draft.exists():
            draft.replace(path)
    finally:
        shutil.rmtree(draft) if draft.is_dir() else draft.unlink(missing_ok=True)


def check_output(path: Path) -> None:
    check_writable(path.parent)
    try:
        taken = path.is_dir()
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror}.") from None
    if taken:
        raise BadInput(f"{path} is a directory that exists already: choose another name.")


def sync_directory(path: Path) -> None:
    """Flush the directory's list of files to disk, if the file system supports that."""
    with contextlib.suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def check_writable(directory: Path) -> None:
    """Raises an error unless `directory` can be created and written to. It creates nothing."""
    try:
        existing = next(path for path in (directory, *directory.parents) if os.path.lexists(path))
        with contextlib.suppress(FileNotFoundError):
            directory.stat()  # fails if the name is too long, or if a parent is a file
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        if error.errno in DISK_FULL:  # a full disk is not bad input, so it stays an OSError
            raise OSError(error.errno, error.strerror, str(directory)) from None
        raise BadInput(f"cannot write in {directory}: {error.strerror}.") from None
