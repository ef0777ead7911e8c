"""Claiming a folder. The kernel drops a lock when its holder ends, so a crash leaves none."""

import fcntl
import os
import time
from pathlib import Path
from typing import IO

from agent.errors import BadInput

LOCK = ".lock"
_GLANCE_SECONDS = 0.05  # `is_claimed` holds the lock for an instant


def claim(folder: Path, allow_unlocked: bool = False, shared: bool = False) -> IO[bytes]:
    """Until the result is closed. `shared` claims exclude only those that are not."""
    folder.mkdir(parents=True, exist_ok=True)
    file = (folder / LOCK).open("a+b")
    for pause in (0, _GLANCE_SECONDS):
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
