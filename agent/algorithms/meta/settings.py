"""The settings of meta-gradient A2C, and the other agents that `meta_tasks` asks for."""
# ruff: noqa: E501

import dataclasses

from agent.algorithms.actor_critic import AdvantageSettings
from agent.algorithms.optimizers import OptimizerSettings, optimizer_setting
from agent.algorithms.torso_choice import suitable_network
from agent.config.feasibility import check_training
from agent.config.game import describe_game, settings_of_id, usual_transform
from agent.config.schema import Scope, setting
from agent.errors import BadInput
from agent.seeds import Stream, derive_seed
from envs import names
from envs.protocol import Spaces, split_list

MAX_TASKS = 64


class MetaSettings(OptimizerSettings, AdvantageSettings):
    """Ours: A2C's, with rollouts long enough for the outer loss to see past the inner one."""

    recurrent = False
    saved_parts = {"save_objective": "objective"}  # noqa: RUF012

    optimizer: str = optimizer_setting("rmsprop")  # Adam's root has no derivative at 0
    alg: str = "meta"
    nsteps: int = 20
    lam: float = 0.95
    alpha: float = 0.9
    log_interval: int = 25

    # fmt: off
    meta_lr: float = setting(1e-3, "Adam's learning rate for the meta-parameters", 0, 10)
    meta_gamma: float = setting(0.99, "the outer loss's discount; gamma is where the tuned one starts", 0, 1)
    meta_lam: float = setting(1.0, "the outer loss's lambda; lam is where the tuned one starts", 0, 1)
    meta_kl_coef: float = setting(1.0, "weight of the step's KL divergence in the outer loss", 0, 1000)
    meta_tasks: str | None = setting(None, "learn an objective instead, with one more agent on each of these games: A,B")
    objective: str | None = setting(None, "train under the frozen objective in this file", path=True)
    save_objective: str | None = setting(None, "write the objective learned with meta_tasks to this file", scope=Scope.INVOCATION, path=True)
    # fmt: on

    def check(self, spaces: Spaces) -> None:
        if self.objective and self.meta_tasks:
            raise BadInput("objective is frozen, while meta_tasks learns one: give one of the two.")
        if self.meta_tasks and self.num_env < 2:
            raise BadInput("meta_tasks holds half of the games out, so num_env must be at least 2.")
        if self.save_objective and not self.meta_tasks:
            raise BadInput("save_objective needs --meta_tasks.")
        for other, its_spaces in self.other_tasks():
            if its_spaces.pixels and not spaces.pixels:
                raise BadInput(
                    f"{other.game_title} has frames, and the network is chosen for --env: "
                    f"make that the --env, and {self.game_title} one of meta_tasks."
                )
            check_training(other, its_spaces)

    def other_tasks(self) -> list[tuple["MetaSettings", Spaces]]:
        """The other agents of `meta_tasks`: the same settings, each with its own game and seed."""
        tasks = split_list(self.meta_tasks or "")
        if self.meta_tasks and not 1 <= len(tasks) <= MAX_TASKS:
            raise BadInput(f"meta_tasks must list 1 to {MAX_TASKS} games, with commas between.")
        result = []
        for index, name in enumerate(map(names.resolve, tasks)):
            alike = name.atari == self.atari
            own = dataclasses.replace(
                self,
                env=name.game,
                seed=derive_seed(self.seed, Stream.META_TASKS, index),
                reward_transform=self.reward_transform if alike else usual_transform(name),
                meta_tasks=None,
                save_objective=None,
                log_info=None,
                observation_layout=None,
                mode=None,  # each game numbers its own
                difficulty=None,
                **settings_of_id(name),
            )
            own, spaces = describe_game(own)
            network = suitable_network(own.network, spaces)
            result.append((dataclasses.replace(own, network=network), spaces))
        return result
