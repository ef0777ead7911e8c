"""The failures that a user is told about in words rather than by a traceback."""

import difflib
import errno
import traceback
from collections.abc import Iterable

_HIDDEN_PACKAGES = ("agent", "envs", "contextlib", "importlib", "tensorflow")
DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class BadInput(Exception):
    """The request cannot be carried out as given. The message names the cause and the cure."""


class RunFailure(Exception):
    """Work that had started cannot go on."""


class WorkerFailure(RunFailure):
    """An emulator process died, hung or raised."""


class NotFinite(RunFailure):
    """A number that must be finite is NaN or infinite."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """' Did you mean X?' for the nearest known word, or '' if none is near."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    nearest = difflib.get_close_matches(word.lower()[:100], by_lower_case, n=1)
    return f" Did you mean {by_lower_case[nearest[0]]}?" if nearest else ""


def user_traceback(error: BaseException) -> str:
    """The traceback of `error` without our own frames, which tell a user nothing."""
    frames = [
        (frame, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _HIDDEN_PACKAGES
    ]
    lines = traceback.StackSummary.extract(frames).format() + traceback.format_exception_only(error)
    return "".join(["Traceback (most recent call last):\n"] * bool(frames) + lines).rstrip()


def error_report(error: BaseException) -> str:
    """What another process says of `error`, to follow the word "raised"."""
    text = user_traceback(error)
    return f"an error:\n{text}" if text.startswith("Traceback") else text
