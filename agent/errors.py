"""Errors that the user sees as a plain message instead of a traceback."""

import difflib
import errno
import traceback
from collections.abc import Iterable

_HIDDEN_PACKAGES = ("agent", "envs", "contextlib", "importlib", "tensorflow")
DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# What Stable-Baselines3, CleanRL, RLlib and others call our settings. Spelling alone would give
# bad suggestions: the setting spelled most like learning_rate is learning_starts, not lr.
_OTHER_NAMES = {
    "alg": "algo algorithm",
    "clip_value": "clip_vloss clip_range_vf",
    "cliprange": "clip_range clip_coef clip_param clip_eps eps_clip",
    "device": "cuda gpu",
    "ent_coef": "entropy_coef entropy_coeff entropy_cost",
    "env": "env_id env_name game task",
    "episodes": "n_episodes num_episodes n_eval_episodes eval_episodes",
    "eval_episodes": "n_eval_episodes",
    "eval_interval": "eval_freq",
    "exploration_final_eps": "end_e",
    "gamma": "discount discount_factor",
    "greedy": "deterministic",
    "lam": "gae_lambda lambda",
    "load_path": "trained_agent",
    "log_path": "logdir log_dir log_folder tensorboard_log",
    "lr": "learning_rate",
    "lrschedule": "anneal_lr lr_decay",
    "max_grad_norm": "grad_clip",
    "network": "policy",
    "nminibatches": "num_minibatches num_mini_batch",
    "noptepochs": "n_epochs num_epochs update_epochs ppo_epoch num_sgd_iter",
    "nsteps": "n_steps num_steps rollout_fragment_length unroll_length",
    "num_env": "n_envs num_envs num_processes",
    "num_timesteps": "total_timesteps n_timesteps num_env_steps total_steps timesteps steps",
    "return_steps": "n_step",
    "save_interval": "save_freq",
    "save_video_interval": "capture_video",
    "standardize_advantages": "norm_adv normalize_advantage",
    "sticky": "repeat_action_probability sticky_actions",
    "target_network_update_freq": "target_update_interval target_network_frequency",
    "target_tau": "tau",
    "train_freq": "train_frequency",
    "vf_coef": "value_loss_coef vf_loss_coeff",
}


class BadInput(Exception):
    """The request cannot be carried out as given. The message says why, and what to do."""


class RunFailure(Exception):
    """Work that had started cannot go on."""


class WorkerFailure(RunFailure):
    """An emulator process died, hung or raised."""


class EnvFailure(RunFailure):
    """An environment returned something unusable. Restarting the run would not help."""


class NotFinite(RunFailure):
    """A number that must be finite is NaN or infinite."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """Returns ' Did you mean X?', where X is a synonym or near spelling in `known`, or else ''."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    word = word.lower()[:100]
    name = word.lstrip("-")
    ours = (word.replace(name, own) for own, other in _OTHER_NAMES.items() if name in other.split())
    nearest = [each for each in ours if each in by_lower_case]
    nearest += difflib.get_close_matches(word, by_lower_case, n=1)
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
    """Describe a child process's error, worded to follow "... raised" in the parent's message."""
    if isinstance(error, EnvFailure):
        return f"an error: {error}".removesuffix(".")
    text = user_traceback(error)
    return f"an error:\n{text}" if text.startswith("Traceback") else text
