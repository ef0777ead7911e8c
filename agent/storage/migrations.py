"""Converts the settings and checkpoints of earlier releases to the current format."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from agent.interfaces import State
from agent.scores.best import Score
from envs.wrapper_state import states_from_array

# Checkpoints of release 0.1 do not record which settings the user gave. Assume that it was these.
_GIVEN_IN_FIRST_RELEASE = (
    *("env", "alg", "seed", "preset", "stop_score"),
    *("save_interval", "save_seconds", "eval_interval", "eval_episodes"),
)
_REWARD_SWITCHES = {"clip_rewards", "root_rewards"}
_OLD_FINGERPRINT_LENGTH = 8


def migrate_saved(saved: Mapping[str, Any]) -> dict[str, Any]:
    """Rename and convert the settings that an earlier release saved with a run."""
    if saved.get("alg") == "dqn" and saved.get("q_lambda") is True:  # a DQN flag before v0.3
        saved = {**saved, "alg": "q_lambda"}
    saved = {name: value for name, value in saved.items() if name != "q_lambda"}
    if "clip_rewards" in saved and "reward_transform" not in saved:  # two flags until v0.3
        transform = "root" if saved.get("root_rewards") else "none"
        saved = {name: saved[name] for name in saved if name not in _REWARD_SWITCHES} | {
            "reward_transform": "sign" if saved["clip_rewards"] else transform
        }
    outside_atari = "max_frames" in saved and "sticky" not in saved
    if not outside_atari or "observation_layout" in saved:
        return dict(saved)
    # Version 0.1 supported only channels-last images, and saved frame_size only for those.
    return {**saved, "observation_layout": "channels_last" if "frame_size" in saved else "vector"}


def migrate_checkpoint(tree: State) -> State:
    """Add the entries that an earlier release did not write. Changes `tree`, and returns it."""
    tree.setdefault("code", {})
    if not (training := tree["training"]):
        return tree
    _move_reward_scale(tree["config"], tree["policy"], training["algorithm"])
    given = set(training.get("given", _GIVEN_IN_FIRST_RELEASE))
    defaults = {
        "callbacks": {},
        "logged": {},
        "stretch": {"steps": tree["agent_steps"]},
        "last_step": tree["config"]["num_timesteps"],
        "log_checksums": dict.fromkeys(training["logs"], (None, 0)),
        "identity": {"load_path": training.get("origin")},
    }
    tree["training"] = training = defaults | training
    training["given"] = sorted(given | {"reward_transform"} if given & _REWARD_SWITCHES else given)
    training["tally"].setdefault("opening", {"games": [], "score": None})
    training["tally"].setdefault("by_game", [])
    training.setdefault("alarms", {}).setdefault("scores", [None, None, 0])
    return tree


def best_among_checkpoints(training: State) -> tuple[int, Score] | None:
    """The best agent's step count and score. Up to release 0.3 it was an ordinary checkpoint."""
    if not (noted := training.get("tally", {}).get("best")):
        return None
    evaluated, mean, steps, *_ = noted
    return int(steps), Score(float(mean), bool(evaluated))


def _move_reward_scale(settings: Mapping[str, Any], policy: State, learner: State) -> None:
    """Move Q(lambda)'s reward scale from `learner`, its place up to release 0.3, into `policy`."""
    if settings.get("q_lambda") and "reward_sum" in learner and "reward_scale" not in policy:
        total, count = learner.pop("reward_sum"), learner.pop("reward_count")
        scale = {"total": total, "count": count, "peak": 0}
        policy["reward_scale"] = {name: np.array([float(scale[name])]) for name in scale}


def wrapper_states_by_game(
    saved: tuple[str, ...], games: int, training: State | None
) -> tuple[str, ...]:
    """One wrapper state per game. Up to release 0.3, only `training` held all but the first."""
    if len(saved) != 1 or games == 1:
        return saved
    if training:
        return tuple(states_from_array(training["sampler"]["games"]["wrappers_now"])[:games])
    return saved * games


def fingerprinted_part(part: str, digest: str) -> str:
    """Add " in 0.3" to a plug-in's name if release 0.3 hashed it, as such hashes do not compare."""
    old = len(digest) == _OLD_FINGERPRINT_LENGTH and not part.endswith(" in 0.3")
    return f"{part} in 0.3" if old else part


def identity_in_config_file(directory: Path) -> State:
    """Read --load_path from its comment in config.toml, for a run from before identity.json."""
    path = directory / "config.toml"
    text = path.read_text(errors="replace") if path.is_file() else ""
    comment = re.search(
        r"^# It began with another agent's weights: --load_path '?(.*?)'?$", text, re.M
    )
    return {"load_path": comment and comment[1]}
