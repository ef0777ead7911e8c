"""Notes and warnings for the user, on standard error."""

import logging
import sys

from absl import logging as absl_logging
from absl.logging import converter


class _ToStandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        word = {logging.WARNING: "warning", logging.INFO: "note"}.get(record.levelno, "detail")
        print(f"{word}: {record.getMessage()}", file=sys.stderr, flush=True)


# Beneath absl's logger, but with a level and a handler of its own: that one is the caller's too.
_log = absl_logging.get_absl_logger().getChild("atari_agent")
_log.addHandler(_ToStandardError())
_log.setLevel(logging.INFO)
_log.propagate = False
detail, note, warn = _log.debug, _log.info, _log.warning


def set_verbosity(level: int) -> None:
    """As absl counts: -1 is warnings alone, 0 adds notes, and 1 details."""
    _log.setLevel(converter.absl_to_standard(level))
