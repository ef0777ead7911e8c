"""All that the files of earlier releases need, to be read as today's."""

import re
from pathlib import Path

from agent.interfaces import State

# Checkpoints of 0.1 do not say which settings were given, so these count as given.
_GIVEN_IN_FIRST_RELEASE = (
    *("env", "alg", "seed", "preset", "stop_score"),
    *("save_interval", "save_seconds", "eval_interval", "eval_episodes"),
)


def given_settings(training: State) -> frozenset[str]:
    return frozenset(training.get("given", _GIVEN_IN_FIRST_RELEASE))


def identity_in_checkpoint(training: State) -> State:
    """Before 0.3, a run recorded no more of it than the path that it started from."""
    return training.get("identity") or {"load_path": training.get("origin")}


def identity_in_config_file(path: Path) -> State:
    """Before 0.3, a comment there gave the path."""
    text = path.read_text(errors="replace") if path.is_file() else ""
    comment = re.search(
        r"^# It began with another agent's weights: --load_path '?(.*?)'?$", text, re.M
    )
    return {"load_path": comment and comment[1]}
