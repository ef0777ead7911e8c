"""All that the files of earlier releases need, to be read as today's."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from agent.interfaces import State
from agent.scores.best import Score
from envs.wrapper_state import states_from_array

# Checkpoints of 0.1 do not say which settings were given, so these count as given.
_GIVEN_IN_FIRST_RELEASE = (
    *("env", "alg", "seed", "preset", "stop_score"),
    *("save_interval", "save_seconds", "eval_interval", "eval_episodes"),
)
_REWARD_SWITCHES = {"clip_rewards", "root_rewards"}
_OLD_FINGERPRINT_LENGTH = 8


def migrate_saved(saved: Mapping[str, Any]) -> dict[str, Any]:
    """A run's complete settings, from its checkpoint or config.toml, as this release means them."""
    if saved.get("alg") == "dqn" and saved.get("q_lambda") is True:  # before 0.3, a flag of DQN
        saved = {**saved, "alg": "q_lambda"}
    if "clip_rewards" in saved and "reward_transform" not in saved:  # two switches until 0.3
        transform = "root" if saved.get("root_rewards") else "none"
        saved = {name: saved[name] for name in saved if name not in _REWARD_SWITCHES} | {
            "reward_transform": "sign" if saved["clip_rewards"] else transform
        }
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
    given = frozenset(training.get("given", _GIVEN_IN_FIRST_RELEASE))
    return given | {"reward_transform"} if given & _REWARD_SWITCHES else given


def move_reward_scale(settings: Mapping[str, Any], policy: State, training: State | None) -> None:
    """Until 0.3, Q(lambda) kept it in its training state, and an agent alone had none."""
    learner = (training or {}).get("algorithm", {})
    if settings.get("q_lambda") and "reward_sum" in learner and "reward_scale" not in policy:
        total, count = learner.pop("reward_sum"), learner.pop("reward_count")
        scale = {"total": total, "count": count, "peak": 0}
        policy["reward_scale"] = {name: np.array([float(scale[name])]) for name in scale}


def wrapper_states_by_game(
    saved: tuple[str, ...], games: int, training: State | None
) -> tuple[str, ...]:
    """Until 0.3, an agent of several games had the first one's alone; its run had them all."""
    if len(saved) != 1 or games == 1:
        return saved
    if training:
        return tuple(states_from_array(training["sampler"]["games"]["wrappers_now"])[:games])
    return saved * games


def fingerprinted_part(part: str, digest: str) -> str:
    """Those of 0.3 were made in another way, so they are compared with each other alone."""
    old = len(digest) == _OLD_FINGERPRINT_LENGTH and not part.endswith(" in 0.3")
    return f"{part} in 0.3" if old else part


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
