"""Errors that the user sees as a plain message instead of a traceback."""

import difflib
import errno
import re
import traceback
from collections.abc import Collection, Iterable

_HIDDEN_PACKAGES = ("agent", "envs", "contextlib", "importlib", "tensorflow")
DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
TRACEBACK_HEADING = "Traceback (most recent call last):\n"
_ALIKE = 0.7  # how alike a known word must be, from 0 to 1, to be suggested
# What Stable-Baselines3, CleanRL, RLlib and others call our settings. Spelling alone would give
# bad suggestions: the setting spelled most like learning_rate is learning_starts, not lr.
_OTHER_NAMES = {
    "alg": "algo algorithm",
    "clip_value": "clip_vloss",
    "cliprange": "clip_range clip_coef clip_param clip_eps eps_clip",
    "config": "conf_file conf",
    "device": "cuda no_cuda gpu",
    "ent_coef": "entropy_coef entropy_coeff entropy_cost",
    "env": "env_id env_name game task",
    "episodes": "n_episodes num_episodes n_eval_episodes eval_episodes",
    "epsilon": "rms_prop_eps",
    "eval_episodes": "n_eval_episodes",
    "eval_interval": "eval_freq",
    "exploration_final_eps": "end_e",
    "gamma": "discount discount_factor",
    "frame_stack": "n_stack",
    "greedy": "deterministic",
    "lam": "gae_lambda lambda",
    "load_path": "trained_agent i",
    "log_path": "logdir log_dir log_folder f tensorboard_log tb tb_log_name exp_name",
    "log_interval": "print_freq",
    "lr": "learning_rate",
    "lrschedule": "anneal_lr lr_decay",
    "max_grad_norm": "grad_clip",
    "network": "policy",
    "nminibatches": "num_minibatches num_mini_batch",
    "noptepochs": "n_epochs num_epochs update_epochs ppo_epoch num_sgd_iter",
    "nsteps": "n_steps num_steps rollout_fragment_length unroll_length",
    "num_env": "n_envs num_envs num_processes",
    "num_timesteps": "total_timesteps n_timesteps n num_env_steps total_steps timesteps steps",
    "optimizer": "use_rms_prop",
    "return_steps": "n_step",
    "save_video_interval": "capture_video",
    "standardize_advantages": "norm_adv normalize_advantage",
    "standardize_observations": "normalize norm_obs",
    "sticky": "repeat_action_probability sticky_actions",
    "target_network_update_freq": "target_update_interval target_network_frequency",
    "target_tau": "tau",
    "threads": "num_threads",
    "train_freq": "train_frequency",
    "vf_coef": "value_loss_coef vf_loss_coeff",
    "workers": "vec_env",
    "wrapper": "env_wrapper wrapper_class",
}
# Values that users try for a setting with choices, and what to write in their place.
VALUE_ADVICE = {
    ("alg", "der"): "Data-efficient Rainbow is --preset der.",
    ("alg", "pqn"): "PQN is an example of a learner of your own (docs/learners.md).",
    ("network", "cnnpolicy"): "CnnPolicy is --network cnn.",
    ("network", "mlppolicy"): "MlpPolicy is --network mlp.",
}
# Their settings that take more than another name. Each key lists names, with spaces between.
_ADVICE = {
    "activation convs net_arch policy_kwargs": (
        "Here you choose a --network, or write your own (docs/extending.md)."
    ),
    "batch_size minibatch_size": "Give --nminibatches, as num_env * nsteps / the minibatch's size.",
    "checkpoint_freq save_freq": "Give --save_interval in updates, or --keep_every in steps.",
    "clip_range_vf": "With --clip_value the value is clipped too, by the policy's --cliprange.",
    "env_kwargs": "Let --env be a function that makes the environment (docs/games.md).",
    "eval_env": "With --eval_interval a run makes its own environments for evaluation.",
    "exploration_initial_eps start_e": "Epsilon falls from 1 to --exploration_final_eps.",
    "gradient_steps": "There is one update every --train_freq steps: lower that for more.",
    "hyperparams params": "Give each setting by its own name, as in --lr 0.001.",
    "target_kl": "PPO never ends its epochs early here: lower --noptepochs or --cliprange.",
    "wandb_entity wandb_project_name": "Set $WANDB_ENTITY and $WANDB_PROJECT, for --track.",
    "optimize_memory_usage progress progress_bar reset_num_timesteps save_replay_buffer "
    "torch_deterministic verbose": "It is not needed here: leave it out.",
}


class _Message(Exception):
    def _render_traceback_(self) -> list[str]:
        """The lines that IPython and Jupyter show in place of a traceback."""
        return f"{type(self).__name__}: {self}".splitlines()


class BadInput(_Message):
    """The request cannot be carried out as given. The message says why, and what to do."""


class RunFailure(_Message):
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
    nearest += difflib.get_close_matches(word, by_lower_case, n=1, cutoff=_ALIKE)
    return f" Did you mean {by_lower_case[nearest[0]]}?" if nearest else ""


def advice(name: str, known: Collection[str]) -> str:
    """Returns ' ADVICE' on another trainer's setting, if ours that it names are `known`, or ''."""
    text = next((text for names, text in _ADVICE.items() if name in names.split()), "")
    applies = all(ours in known for ours in re.findall(r"--(\w+)", text))
    return f" {text}" if text and applies else ""


def user_traceback(error: BaseException) -> str:
    """The traceback of `error` without our own frames, which tell a user nothing."""
    frames = [
        (frame, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _HIDDEN_PACKAGES
    ]
    lines = traceback.StackSummary.extract(frames).format() + traceback.format_exception_only(error)
    return "".join([TRACEBACK_HEADING] * bool(frames) + lines).rstrip()


def error_report(error: BaseException) -> str:
    """Describe a child process's error, worded to follow "... raised" in the parent's message."""
    if isinstance(error, EnvFailure):
        return f"an error: {error}".removesuffix(".")
    text = user_traceback(error)
    return f"an error:\n{text}" if text.startswith(TRACEBACK_HEADING) else text
