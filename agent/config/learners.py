"""From the value of `--alg` to the learner's class, and to the settings that it declares."""

import dataclasses
import functools
import pkgutil
from collections.abc import Iterable, Mapping
from typing import Any

from agent import plugins
from agent.config.schema import Setting, as_text, settings_of
from agent.config.settings import GAME_TRAITS, Config
from agent.errors import BadInput

LEARNERS = {
    "a2c": "agent.algorithms.a2c:A2C",
    "acktr": "agent.algorithms.acktr:ACKTR",
    "ppo": "agent.algorithms.ppo:PPO",
    "dqn": "agent.algorithms.dqn:DQN",
    "rainbow": "agent.algorithms.rainbow:Rainbow",
    "q_lambda": "agent.algorithms.q_lambda:QLambda",
    "feudal": "agent.algorithms.feudal:Feudal",
    "meta": "agent.algorithms.meta:Meta",
    "ars": "agent.algorithms.ars.learner:ARS",
}
ALGORITHMS = tuple(LEARNERS)
ALGORITHM_ALIASES = {"ppo2": "ppo", "deepq": "dqn"}


def learner_name(settings: Mapping[str, Any]) -> str:
    """The learner that these settings choose, with aliases such as ppo2 and --q_lambda resolved."""
    alg: str = settings.get("alg", Config.alg)
    alg = ALGORITHM_ALIASES.get(alg, alg)
    if alg in ("dqn", "q_lambda") and "q_lambda" in settings:
        return "q_lambda" if settings["q_lambda"] else "dqn"
    return alg


def find_learner(alg: str) -> Any:
    """The learner class that `alg` names. Importing it only now avoids a circular import."""
    entry = LEARNERS.get(ALGORITHM_ALIASES.get(alg, alg), alg)
    found: Any = plugins.load(alg) if plugins.is_plugin(alg) else pkgutil.resolve_name(entry)
    if not hasattr(found, "plan_iteration") or not hasattr(found, "__mro__"):
        raise BadInput(f"{alg} is not a learner: expected a subclass of RolloutLearner.")
    if not issubclass(found.Settings, Config):
        raise BadInput(f"{alg}'s Settings must be a subclass of Config, or of another learner's.")
    return found


def builds_on(alg: str, base: str) -> bool:
    """Whether `alg` is the learner `base`, or a user's subclass of it."""
    alg, base = (ALGORITHM_ALIASES.get(name, name) for name in (alg, base))
    # Do not import `base` if only a file named it, since importing runs its code.
    related = plugins.is_plugin(alg) and plugins.is_named(base)
    return alg == base or (related and issubclass(find_learner(alg), find_learner(base)))


def learner_of(config: Config) -> Any:
    """The learner's class. For safety, a user's learner is imported only if the user named it."""
    plugins.require_named("this agent", alg=config.alg)
    return find_learner(config.alg)


def own_settings(alg: str) -> dict[str, Setting]:
    with plugins.blaming_if_plugin(alg):
        settings: type[Config] = find_learner(alg).Settings
        return settings.declared()


def published_settings(alg: str) -> dict[str, Any]:
    """The settings whose default this learner changes from `Config`'s, such as PPO's `lr`."""
    fields = dataclasses.fields(find_learner(alg).Settings)
    return {"alg": alg} | {f.name: f.default for f in fields if f.compare and not f.metadata}


def settings_for(algs: Iterable[str] = ()) -> dict[str, Setting]:
    """Every built-in setting, plus the settings of each user-written learner in `algs`."""
    settings = dict(_built_in_settings())
    for alg in filter(plugins.is_plugin, algs):
        _merge(settings, own_settings(alg.strip()))
    return settings


@functools.cache
def _built_in_settings() -> dict[str, Setting]:
    settings = dict(settings_of(Config))
    settings["alg"] = dataclasses.replace(settings["alg"], choices=(*LEARNERS, *ALGORITHM_ALIASES))
    for alg in LEARNERS:
        _merge(settings, own_settings(alg))
    return {
        name: dataclasses.replace(each, heading=_heading(each)) for name, each in settings.items()
    }


def _heading(declared: Setting) -> str:
    """The --help heading to list a setting under, such as "for Atari games"."""
    if declared.when:
        return f"with {as_condition(*next(iter(declared.when.items())))}"
    users = learners_using(declared.name)
    limits = [", ".join(users)] if len(users) < len(ALGORITHMS) else []
    limits += [GAME_TRAITS[trait] for trait in declared.only]
    return f"for {' on '.join(limits)}" if limits else declared.heading


def as_condition(name: str, values: Iterable[object]) -> str:
    return f"--{name} {' or '.join(map(as_text, values))}"


def _merge(settings: dict[str, Setting], added: dict[str, Setting]) -> None:
    """Add one learner's settings. If two learners declare the same name, allow the values of both.

    `resolve` later checks the value against the limits of the learner that the run uses.
    """
    for name, declared in added.items():
        first = settings.setdefault(name, declared)
        if first.kind is not declared.kind:
            settings[name] = declared
        elif first is not declared:
            settings[name] = dataclasses.replace(
                first,
                low=min(first.low, declared.low),
                high=max(first.high, declared.high),
                choices=first.choices and (*dict.fromkeys([*first.choices, *declared.choices]),),
            )


def learners_using(name: str) -> list[str]:
    return [alg for alg in ALGORITHMS if find_learner(alg).Settings.offers(name)]
