"""All that the files of earlier releases need, to be read as today's."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from agent.interfaces import State
from agent.storage.best import Score

# Checkpoints of 0.1 do not say which settings were given, so these count as given.
_GIVEN_IN_FIRST_RELEASE = (
    *("env", "alg", "seed", "preset", "stop_score"),
    *("save_interval", "save_seconds", "eval_interval", "eval_episodes"),
)


def migrate_saved(saved: Mapping[str, Any]) -> dict[str, Any]:
    """A run's complete settings, from its checkpoint or config.toml, as this release means them."""
    if saved.get("alg") == "dqn" and saved.get("q_lambda") is True:  # before 0.3, a flag of DQN
        saved = {**saved, "alg": "q_lambda"}
    outside_atari = "max_frames" in saved and "sticky" not in saved
    if not outside_atari or "observation_layout" in saved:
        return dict(saved)
    # Version 0.1 knew one layout of images, and saved frame_size if that was what it had found.
    return {**saved, "observation_layout": "channels_last" if "frame_size" in saved else "vector"}


def best_among_checkpoints(training: State) -> tuple[int, Score] | None:
    """The steps and the score of the checkpoint that a run up to 0.3 noted as its best."""
    if not (noted := training.get("tally", {}).get("best")):
        return None
    evaluated, mean, steps, *_ = noted
    return int(steps), Score(float(mean), bool(evaluated))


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
