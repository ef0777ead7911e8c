"""Which runs are seeds of one method on one game, and whether their protocols may be pooled."""

import re
from collections import defaultdict
from collections.abc import Sequence

from agent.analysis.logs import Run
from agent.config.schema import Scope
from agent.config.settings import SETTINGS
from agent.display import summaries
from envs.errors import BadInput

Groups = dict[str, dict[str, list[Run]]]  # by game, then by method

_PROTOCOL = (
    "sticky",
    "noop_max",
    "fire_reset",
    "terminal_on_life_loss",
    "flicker",
    "full_action_space",
    "frame_skip",
    "max_frames",
)
_SAME_METHOD = ("env", "seed", "threads", "device", "num_groups", *_PROTOCOL)


def group_runs(runs: Sequence[Run]) -> Groups:
    """Runs of one name whose settings differ on a game are different methods, and are named so."""
    namesakes = defaultdict(list)
    for run in runs:
        if run.ours and not run.label:
            namesakes[_base_name(run), run.config.env].append(run.config)
    telling: dict[str, set[str]] = defaultdict(set)
    for (name, _), configs in namesakes.items():
        telling[name] |= {
            key
            for key, declared in SETTINGS.items()
            if declared.scope is Scope.LEARNING
            and key not in _SAME_METHOD
            and len({getattr(config, key) for config in configs}) > 1
        }
    groups: Groups = {}
    for run in sorted(runs, key=lambda run: run.config.game_title):
        name = run.label or _base_name(run)
        if not run.ours and not run.label and name in telling:
            name += " (other trainer)"
        if run.ours and not run.label:
            name += "".join(f" {key}={getattr(run.config, key)}" for key in sorted(telling[name]))
        groups.setdefault(printable(run.config.game_title), {}).setdefault(
            printable(name), []
        ).append(run)
    return groups


def methods_of(groups: Groups) -> list[str]:
    return sorted({method for methods in groups.values() for method in methods})


def printable(name: str) -> str:
    return "".join(letter if letter.isprintable() else "\ufffd" for letter in name)


def _base_name(run: Run) -> str:
    """For a foreign run, its folder's name without the game and the seed; or else its parent's."""
    if run.ours:
        return run.config.preset or run.config.alg
    title = "[-_ ]?".join(map(re.escape, run.config.env.split("_")))
    game = rf"(?<![a-z])(ale.)?{title}(noframeskip|deterministic)?(-v\d+)?(?![a-z])"
    folder = run.path.absolute()
    for name in (folder.name, folder.parent.name, folder.parent.parent.name):
        name = re.sub(game, "", name, flags=re.IGNORECASE).strip("-_. ")
        if name := re.sub(r"(^|[-_ ])(seed|run|s)?[-_=]?\d+$", "", name).strip("-_. "):
            return name
    return folder.name


def protocols_of(runs: Sequence[Run], mixing_allowed: bool) -> list[str]:
    """The protocols in words. Several for Atari, or for any one other game, need permission."""
    examples: dict[str, dict[str, Run]] = defaultdict(dict)
    for run in runs:
        words = summaries.protocol(run.config.game_spec())
        if run.config.atari:
            words += f", episodes of {'a life' if run.config.terminal_on_life_loss else 'a game'}"
        examples["Atari" if run.config.atari else run.config.env].setdefault(words, run)
    for kinds in examples.values():
        if len(kinds) > 1 and not mixing_allowed:
            one, other = list(kinds.values())[:2]
            key = next(k for k in _PROTOCOL if getattr(one.config, k) != getattr(other.config, k))
            raise BadInput(
                f"these runs have different protocols: {key} is {getattr(one.config, key)} in "
                f"{one.path} and {getattr(other.config, key)} in {other.path}.\n"
                "Take them separately, or give --mix_protocols."
            )
    return list(dict.fromkeys(words for kinds in examples.values() for words in kinds))
