"""Learners written for version 0.1: a module of agent/algorithms, a preset, and a table entry.

Such a module offers `build(config, spaces, lanes)`, and imports the parts by their names of then.
"""

import functools
import importlib
import sys
import types
from collections.abc import Sequence

from agent.backend.threads import ThreadPool
from agent.config.learners import Learner as Entry
from agent.config.settings import Config
from agent.interfaces import Metrics, Sampler, State, Tensor, Weights
from agent.learning import batch, collector, gradient, settings
from agent.learning.learner import Learner
from agent.networks.network import Output
from agent.optimizers import first_order, rules
from envs.protocol import Spaces

_SETTINGS_BY_TRAIT = {
    "rmsprop": settings.RMSPropSettings,
    "first_order": settings.FirstOrderSettings,
    "advantages": settings.AdvantageSettings,
}


class _SharedGradient(gradient.ShardedGradient):
    def __init__(self, network: Tensor, loss: gradient.Loss, lanes: ThreadPool) -> None:
        super().__init__(network, loss)
        network.shards.pool = lanes

    def __call__(self, whole: Tensor, shards: Sequence[slice]) -> tuple[list[Weights], Metrics]:  # type: ignore[override]
        return super().__call__(whole, shards)[:2]


_OLD_NAMES: dict[str, dict[str, object]] = {
    "algorithms.batches": {"Batch": batch.Batch, "Trajectory": batch.Trajectory},
    "algorithms.collector": {"Collector": lambda *parts: collector.Collector(*parts[:2])},
    "algorithms.gradients": {"SharedGradient": _SharedGradient},
    "experience.lanes": {"Lanes": ThreadPool},
    "networks.actor_critic": {"Output": Output},
    "optimizers.adam": {"Adam": lambda _, *numbers: rules.Adam(*numbers)},
    "optimizers.descent": {"Descent": lambda *parts: first_order.FirstOrder(*parts[:3])},
}


@functools.cache
def module_learner(name: str, entry: Entry) -> type[Learner[Sampler]]:
    for path, members in _OLD_NAMES.items():
        vars(sys.modules.setdefault(f"agent.{path}", types.ModuleType(path))).update(members)
    bases = tuple(base for trait, base in _SETTINGS_BY_TRAIT.items() if trait in entry.traits)

    class ModuleLearner(Learner[Sampler]):
        Settings = type("Settings", bases or (Config,), {"recurrent": entry.recurrent})

        def __init__(self, config: Config, spaces: Spaces, pool: ThreadPool | None = None) -> None:
            module = importlib.import_module(f"agent.algorithms.{name}")
            self._built = module.build(config, spaces, pool)
            self.config, self.policy = config, self._built.policy

        def iterate(self, sampler: Sampler, progress: float) -> Metrics:
            return dict(self._built.iterate(sampler, progress))

        def get_state(self) -> State:
            return dict(self._built.get_state())

        def set_state(self, state: State) -> None:
            self._built.set_state(state)

    return ModuleLearner
