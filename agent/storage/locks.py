"""Locking a folder. The system releases the lock when its process ends, even by a crash."""

import fcntl
import os
import time
from pathlib import Path
from typing import IO

from agent.errors import BadInput

LOCK = ".lock"
_RETRY_SECONDS = 0.05  # `is_claimed` takes the lock for an instant, so `claim` tries twice


def claim(folder: Path, allow_unlocked: bool = False, shared: bool = False) -> IO[bytes]:
    """Lock `folder` until the returned file is closed. `shared` locks can be held together."""
    folder.mkdir(parents=True, exist_ok=True)
    file = (folder / LOCK).open("a+b")
    for pause in (0, _RETRY_SECONDS):
        time.sleep(pause)
        try:
            fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            continue
        except OSError as error:
            if not allow_unlocked:
                file.close()
                raise BadInput(
                    f"cannot lock {folder} ({error.strerror}), so a second process there could "
                    "ruin the run. Choose a --log_path on another file system, or give "
                    "--allow_unlocked and start only one at a time."
                ) from None
        return file
    file.close()
    raise BadInput(
        f"{folder} is in use by another running process. "
        "Stop that one, or choose another --log_path."
    )


def still_claims(lock: IO[bytes], folder: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(lock.fileno()), (folder / LOCK).stat())
    except FileNotFoundError:
        return False


def is_claimed(folder: Path) -> bool:
    try:
        with (folder / LOCK).open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
