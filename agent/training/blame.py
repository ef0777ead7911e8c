"""Telling a user that their own code failed in the middle of a run, and where."""

import contextlib
from collections.abc import Iterator

from agent.config.settings import Config
from agent.errors import BadInput, RunFailure, user_traceback
from agent.plugins import is_plugin


@contextlib.contextmanager
def blaming_plugin(plugin: str, method: str) -> Iterator[None]:
    try:
        yield
    except (BadInput, RunFailure, MemoryError):  # ours, passing through, such as a lost worker
        raise
    except (Exception, SystemExit) as error:
        raise RunFailure(f"{plugin} failed in {method}:\n{user_traceback(error)}") from error


def blaming_learner(config: Config, method: str) -> contextlib.AbstractContextManager[None]:
    """A fault in one of our own learners keeps its whole traceback."""
    if not is_plugin(config.alg):
        return contextlib.nullcontext()
    return blaming_plugin(f"the learner {config.alg}", method)
