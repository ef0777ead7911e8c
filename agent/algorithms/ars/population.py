"""The policies of random search, without TensorFlow. Their leader is the one that acts."""

import numpy as np

from agent.algorithms.ars.perceptron import Perceptron, Whitening, flatten, unflatten
from agent.interfaces import Decision, State
from agent.networks.graph import Graph, WeightSpec
from agent.ops.sampling import log_policy_of
from agent.ops.statistics import Moments, standard_scale


class Population:
    shows_heads = True

    def __init__(
        self,
        graph: Graph,
        size: int,
        head_spread: float,
        standardize: bool,
        random: np.random.Generator,
    ) -> None:
        self.graph, self.shapes = graph, graph.shapes
        self.moments = Moments.empty(graph.nodes[0].shape) if standardize else None

        def draw(name: str, spec: WeightSpec) -> np.ndarray:
            if not spec.orthogonal:
                return np.full(spec.shape, spec.scale)
            spread = head_spread if name == "policy/kernel" else spec.shape[0] ** -0.5
            return random.normal(0, spread, spec.shape)

        specs = self.graph.weights.items()
        members = [{name: draw(name, spec) for name, spec in specs} for _ in range(size)]
        self.members = np.stack([flatten(member, self.shapes) for member in members])
        self.leader = 0

    @property
    def whitening(self) -> Whitening | None:
        if not (moments := self.moments):
            return None
        scale = standard_scale(moments.variance, pixels=False)
        return Whitening(moments.mean.astype("f4"), scale.astype("f4"))

    def snapshot(self, action_values: bool = False) -> "Population":
        return self

    def initial_memory(self, count: int) -> np.ndarray:
        return np.zeros((count, 0), np.float32)

    def act(
        self,
        observations: np.ndarray,
        memory: np.ndarray,
        first: np.ndarray,
        draws: np.ndarray | None,
        noise: np.ndarray | None = None,
        game_ids: np.ndarray | None = None,
    ) -> Decision:
        """It always takes its best action, and has no critic."""
        leader = Perceptron(self.members[self.leader], self.graph, self.whitening)
        heads = leader.heads(observations)
        logits, values = heads["logits"], np.zeros(len(observations), np.float32)
        log_policy = log_policy_of(logits, 0.0)
        return Decision(logits.argmax(axis=-1), logits, log_policy, values, memory, heads=heads)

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
