"""DQN's settings, and those of its Q(lambda) form."""
# ruff: noqa: E501

import math
import re

from agent.architectures.graph import Graph
from agent.architectures.heads import q_network, tilted_q_network
from agent.config.schema import setting
from agent.interfaces import Metrics
from agent.learning.settings import BINS, RANGE, SOAP, SOAP_INTERVAL, FirstOrderSettings
from agent.ops.critics import value_bins
from agent.ops.schedules import InverseLinearTimeDecay
from envs.errors import BadInput
from envs.protocol import Spaces

_TRANSITIONS, _STRETCHES = {"q_lambda": (False,)}, {"q_lambda": (True,)}
_PRIORITIZED = {"prioritized_replay": (True,)}


class DQNSettings(FirstOrderSettings):
    """Those of baselines' deepq on Atari, but for the network and for uniform replay."""

    model, recurrent = "q_network", False

    alg: str = "dqn"
    num_env: int = 1
    nsteps: int = 4
    lr: float = 1e-4
    lrschedule: str = "constant"
    max_grad_norm: float = 10.0
    epsilon: float = 1e-8
    log_interval: int = 1000

    # fmt: off
    buffer_size: int = setting(10_000, "steps that replay holds", 1, 10**9)
    learning_starts: int = setting(10_000, "steps before the first update", 0, 10**12)
    train_freq: int = setting(4, "steps between updates", 1, 65_536, when=_TRANSITIONS)
    batch_size: int = setting(32, "transitions in an update", 1, 65_536)
    return_steps: int = setting(1, "rewards in a target before it bootstraps", 1, 1000, when=_TRANSITIONS)
    double_q: bool = setting(True, "the online network picks the action that the target network values", when=_TRANSITIONS)
    dueling: bool = setting(True, "Q is a value plus centred advantages", shapes=True, when=_TRANSITIONS)
    hiddens: str | None = setting(None, "widths of further layers in each of those two streams: 256 or [256,256]", shapes=True, when=_TRANSITIONS)
    target_network_update_freq: int = setting(1000, "steps between moves of the target network", 1, 10**9, when=_TRANSITIONS)
    target_tau: float = setting(1.0, "share of the way that each move goes; 1 copies", 0, 1, when=_TRANSITIONS)
    exploration_fraction: float = setting(0.1, "share of the budget over which epsilon falls from 1", 1e-12, 1)
    exploration_final_eps: float = setting(0.01, "epsilon after that, and in evaluation", 0, 1)
    prioritized_replay: bool = setting(False, "replay a step more often the larger its last error was", when=_TRANSITIONS)
    prioritized_replay_alpha: float = setting(0.6, "the power of the error; 0 is uniform", 0, 10, when=_PRIORITIZED)
    prioritized_replay_beta0: float = setting(0.4, "how much of the bias is corrected at first; this rises to 1", 0, 1, when=_PRIORITIZED)
    prioritized_replay_beta_iters: int | None = setting(None, "steps that the rise takes; default the budget", 1, 10**12, when=_PRIORITIZED)
    prioritized_replay_eps: float = setting(1e-6, "added to each error", 1e-12, 1000, when=_PRIORITIZED)
    soap: bool = setting(False, *SOAP)
    soap_interval: int = setting(48, *SOAP_INTERVAL, when={"soap": (True,)})
    q_lambda: bool = setting(False, "learn from stretches of nsteps, by Peng's Q(lambda), with no target network", shapes=True)
    lam: float = setting(0.8, "lambda of those returns", 0, 1, when=_STRETCHES)
    replay_ratio: int = setting(3, "stretches from replay for each fresh one", 0, 1000, when=_STRETCHES)
    value_bins: int = setting(101, *BINS, when=_STRETCHES, shapes=True)
    value_range: float = setting(100.0, *RANGE, when=_STRETCHES, shapes=True)
    # fmt: on

    @property
    def window(self) -> int:
        """The steps that are drawn from replay together."""
        return self.nsteps if self.q_lambda else self.return_steps

    @property
    def greedy_epsilon(self) -> float:
        return self.exploration_final_eps

    @property
    def update_size(self) -> int:
        return 2 * self.batch_size

    def extra_epsilon(self, progress: float) -> float:
        """On top of the policy's own `exploration_final_eps`."""
        return InverseLinearTimeDecay(1.0, self.exploration_fraction)(progress)

    def beta(self, progress: float) -> float:
        duration = (self.prioritized_replay_beta_iters or self.num_timesteps) / self.num_timesteps
        return 1 - InverseLinearTimeDecay(1 - self.prioritized_replay_beta0, duration)(progress)

    def schedules(self, progress: float) -> Metrics:
        extra = self.extra_epsilon(progress)
        own = {"exploration": extra + (1 - extra) * self.exploration_final_eps}
        own |= {"replay_beta": self.beta(progress)} if self.prioritized_replay else {}
        return super().schedules(progress) | own

    def build_graph(self, spaces: Spaces) -> Graph:
        if self.q_lambda:
            bins = value_bins(self.value_bins, self.value_range)
            return tilted_q_network(self.torso, spaces, self.separate_value, bins)
        widths = (
            re.sub(r"^[\[(]|[\])]$", "", (self.hiddens or "").strip()).replace(",", " ").split()
        )
        if len(widths) > 100 or not all(re.fullmatch(r"[1-9]\d{0,4}", each) for each in widths):
            raise BadInput(
                f"hiddens = {self.hiddens!r:.60}: expected widths such as 256 or [256,256]."
            )
        return q_network(self.torso, spaces, self.separate_value, self.dueling, [*map(int, widths)])

    def check(self, spaces: Spaces) -> None:
        if self.buffer_size < self.num_env * (self.frame_stack + self.window + 1):
            window = "nsteps" if self.q_lambda else "return_steps"
            raise BadInput(f"buffer_size must be at least num_env x (frame_stack + {window} + 1).")

    def memory_bytes(self, spaces: Spaces) -> int:
        observation = math.prod(spaces.observation_shape) * spaces.observation_dtype.itemsize
        drawn = (1 + self.replay_ratio) * self.num_env * (self.nsteps + 1) * self.q_lambda
        return super().memory_bytes(spaces) + drawn * observation

    def large_parts(self, spaces: Spaces) -> dict[str, int]:
        """A step is one frame, 11 bytes for its action, reward and flags, and any priority."""
        frame = math.prod(spaces.stored_shape) * spaces.observation_dtype.itemsize
        step = frame + 11 + 64 * self.prioritized_replay
        return {"replay": self.buffer_size * step}
