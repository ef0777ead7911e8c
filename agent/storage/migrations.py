"""Converts the settings and checkpoints of earlier releases to the current format."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from agent.interfaces import State
from agent.scores.best import Score
from envs.wrapper_state import states_from_array

# Checkpoints of release 0.1 do not record which settings the user gave, so these are assumed.
_GIVEN_IN_FIRST_RELEASE = (
    *("env", "alg", "seed", "preset", "stop_score"),
    *("save_interval", "save_seconds", "eval_interval", "eval_episodes"),
)
_REWARD_SWITCHES = {"clip_rewards", "root_rewards"}
_OLD_FINGERPRINT_LENGTH = 8


def migrate_saved(saved: Mapping[str, Any]) -> dict[str, Any]:
    """Rename and convert the settings that an earlier release saved with a run."""
    # Before release 0.3, Q(lambda) was an option of DQN rather than an algorithm of its own.
    if saved.get("alg") == "dqn" and saved.get("q_lambda") is True:
        saved = {**saved, "alg": "q_lambda"}
    saved = {name: value for name, value in saved.items() if name != "q_lambda"}
    # Until release 0.3, `clip_rewards` and `root_rewards` were saved instead of `reward_transform`.
    if "clip_rewards" in saved and "reward_transform" not in saved:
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
    """The step and score of the best checkpoint, as noted by runs of release 0.3 or older."""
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
    """One wrapper state per game. Up to release 0.3, `saved` held only the first game's state."""
    if len(saved) != 1 or games == 1:
        return saved
    if training:
        return tuple(states_from_array(training["sampler"]["games"]["wrappers_now"])[:games])
    return saved * games


def fingerprinted_part(part: str, digest: str) -> str:
    """Add " in 0.3" to a plug-in's name if `digest` is from that release.

    Release 0.3 hashed code differently, so its hashes must not be compared with current ones.
    """
    old = len(digest) == _OLD_FINGERPRINT_LENGTH and not part.endswith(" in 0.3")
    return f"{part} in 0.3" if old else part


def identity_in_config_file(directory: Path) -> State:
    """For an old run with no identity.json, read --load_path from a comment in config.toml."""
    path = directory / "config.toml"
    text = path.read_text(errors="replace") if path.is_file() else ""
    comment = re.search(
        r"^# It began with another agent's weights: --load_path '?(.*?)'?$", text, re.M
    )
    return {"load_path": comment and comment[1]}
