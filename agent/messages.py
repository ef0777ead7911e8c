"""Notes and warnings for the user, on standard error."""

import contextlib
import logging
import sys
from collections.abc import Callable, Iterator

from absl import logging as absl_logging
from absl.logging import converter


class _ToStandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        word = {logging.WARNING: "warning", logging.INFO: "note"}.get(record.levelno, "detail")
        print(f"{word}: {record.getMessage()}", file=sys.stderr, flush=True)


# A child of absl's logger, with its own level and handler, so that a user's logging is unaffected.
_log = absl_logging.get_absl_logger().getChild("atari_agent")
_log.addHandler(_ToStandardError())
_log.setLevel(logging.INFO)
_log.propagate = False
detail, note, warn = _log.debug, _log.info, _log.warning


def set_verbosity(level: int) -> None:
    """Set what is shown: -1 for warnings only, 0 for notes too, and 1 for details as well."""
    _log.setLevel(converter.absl_to_standard(level))


@contextlib.contextmanager
def rewording(reword: Callable[[str], str]) -> Iterator[None]:
    """Within the block, pass each message through `reword` before it is shown."""

    def rewrite(record: logging.LogRecord) -> bool:
        record.msg, record.args = reword(record.getMessage()), ()
        return True

    _log.addFilter(rewrite)
    try:
        yield
    finally:
        _log.removeFilter(rewrite)
