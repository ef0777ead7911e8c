"""The policies of random search, without TensorFlow. Their leader is the one that acts."""

import numpy as np

from agent.config.settings import Config
from agent.interfaces import Decision, State
from agent.ops.perceptron import Perceptron, Whitening, flatten, unflatten
from agent.ops.sampling import log_policy_of
from agent.ops.statistics import Moments, standard_scale
from envs.protocol import Spaces
from envs.seeds import Stream, generator


class Population:
    def __init__(self, config: Config, spaces: Spaces) -> None:
        self.shapes = shapes = config.architecture.policy_shapes(spaces)
        self.moments = (
            Moments.empty(spaces.frame_shape) if config.standardize_observations else None
        )
        random = generator(config.seed, Stream.WEIGHTS)
        # One policy starts with its head at zero. Several must differ, or no step could part them.
        head = config.noise_std if config.population > 1 else 0.0
        spreads = {n: s[0] ** -0.5 for n, s in shapes.items() if n.endswith("kernel")}
        spreads["policy/kernel"] = head
        self.members = np.stack(
            [
                flatten({n: random.normal(0, s, shapes[n]) for n, s in spreads.items()}, shapes)
                for _ in range(config.population)
            ]
        )
        self.leader = 0

    @property
    def whitening(self) -> Whitening | None:
        if not (moments := self.moments):
            return None
        return Whitening(moments.mean.astype("f4"), standard_scale(moments, False).astype("f4"))

    def initial_memory(self, count: int) -> np.ndarray:
        return np.zeros((count, 0), np.float32)

    def act(
        self,
        observations: np.ndarray,
        memory: np.ndarray,
        first: np.ndarray,
        draws: np.ndarray | None,
        noise: np.ndarray | None = None,
    ) -> Decision:
        """It always takes its best action, and has no critic."""
        logits = Perceptron(self.members[self.leader], self.shapes, self.whitening).logits(
            observations
        )
        values = np.zeros(len(logits), np.float32)
        return Decision(logits.argmax(axis=-1), logits, log_policy_of(logits, 0.0), values, memory)

    def get_state(self) -> State:
        each = [unflatten(member.copy(), self.shapes) for member in self.members]
        state: State = {"weights": each[self.leader]}
        if len(each) > 1:
            state |= {"leader": self.leader, "members": {str(n): w for n, w in enumerate(each)}}
        return state | ({"statistics": dict(vars(self.moments))} if self.moments else {})

    def set_state(self, state: State) -> None:
        """From a lone policy, or a population of another size, every member becomes the leader."""
        saved, count = state.get("members", {}), len(self.members)
        each = [saved[str(n)] if len(saved) == count else state["weights"] for n in range(count)]
        self.members = np.stack(
            [flatten({name: own[name] for name in self.shapes}, self.shapes) for own in each]
        )
        self.leader = state["leader"] if len(saved) == count else 0
        if self.moments:
            self.moments = Moments(**state["statistics"])
