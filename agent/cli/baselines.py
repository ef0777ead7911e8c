"""The flags of openai/baselines that are not settings here, but are accepted where harmless.

Flags that are always refused, theirs and other trainers', get their answer from agent/errors.py.
"""

from collections.abc import Mapping
from typing import Any

from agent.config.learners import find_learner
from agent.config.schema import Setting, keyword
from agent.config.settings import Config
from agent.errors import BadInput
from agent.messages import note

_ANY = None

# Each flag's accepted values (those that match what this project does anyway), and advice to print.
_FLAGS: dict[str, tuple[tuple[str, ...] | None, str]] = {
    "env_type": (_ANY, "the kind of environment follows from --env"),
    "nprocs": (_ANY, "--workers and --threads set the parallelism"),
    "is_async": (_ANY, "K-FAC never works in the background, so that runs are repeatable"),
    "reward_scale": (("1", "1.0"), "use --clip_rewards, or scale rewards in a Gymnasium wrapper"),
    "gamestate": (("none",), "it is for Gym Retro; register such a game with Gymnasium instead"),
    "layer_norm": (("false",), "use --network cnn_lnlstm"),
    "normalize_observations": (("false",), "use --standardize_observations"),
    "param_noise": (("false",), "exploration is epsilon-greedy"),
    "checkpoint_path": (("none",), "use --log_path"),
}


def _help(harmless: tuple[str, ...] | None, advice: str) -> str:
    if harmless is _ANY:
        return f"not needed: {advice}"
    return f"refused unless {harmless[0]}: {advice}"


FLAGS = {
    name: Setting(_help(*rule), name=name, heading="for baselines' command lines")
    for name, rule in _FLAGS.items()
}


def absorb(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Remove openai/baselines' flags, with a note. Refuse a value that `_FLAGS` does not accept."""
    ignored = find_learner(flags.get("alg", Config.alg)).Settings.ignored_flags
    known = _FLAGS | {name: (_ANY, reason) for name, reason in ignored.items()}
    for name, (harmless, advice) in known.items():
        if name not in flags:
            continue
        if harmless is not None and keyword(flags[name]) not in harmless:
            raise BadInput(f"baselines' --{name} {flags[name][:40]} does not exist here: {advice}.")
        note(f"--{name} is not needed" + (f": {advice}." if harmless is None else "."))
    return {name: value for name, value in flags.items() if name not in known}
