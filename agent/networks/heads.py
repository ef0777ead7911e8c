"""Whole networks: a torso (the hidden layers), and the heads (output layers) of each learner."""

from collections.abc import Callable, Sequence

from agent.networks.builder import RELU_GAIN, Builder, Features
from agent.networks.graph import Graph
from agent.networks.torsos import Torso
from envs.protocol import Spaces

# A function that adds heads. It gets the features for the policy and those for the value, which
# differ only if the value has its own torso. It returns the features that the policy's head reads.
Heads = Callable[[Builder, Features, Features], Features]

SMALL_GAIN = 0.01  # a head starts near 0, so that its softmax is close to uniform


def main_graph(
    torso: Torso,
    heads: Heads,
    add_heads: Callable[[Builder, Features], None],
    spaces: Spaces,
    separate_value: bool | None = None,
) -> Graph:
    """The network that acts. `separate_value` says whether the value gets a torso of its own."""
    nn = Builder(spaces.observation_shape, spaces.num_actions)
    features = for_value = torso(nn, nn.observation)
    if not isinstance(features, Features):
        raise TypeError(f"a network must return its last layer, and returned {features!r}")
    nn.check_all_used(features)
    if nn.separate_value if separate_value is None else separate_value:
        for_value = nn.copy(features, "value_")
    for_policy = heads(nn, features, for_value)
    start = len(nn.nodes)
    add_heads(nn, features)
    nn.check_all_used(features, start)
    return nn.graph(for_policy)


def further_graph(function: Callable[..., Features | None], spaces: Spaces) -> Graph:
    """An extra network, which does not act. A layer that `function` returns is its `features`."""
    nn = Builder(spaces.observation_shape, spaces.num_actions)
    features = function(nn, nn.observation)
    if not isinstance(features, Features) and (features is not None or not nn.heads):
        raise TypeError(f"a network must call nn.head or return a layer, and returned {features!r}")
    nn.check_all_used(features)
    if (graph := nn.graph(features)).memory_sizes:
        raise ValueError("only the network that acts can have an nn.lstm")
    return graph


def policy_only(nn: Builder, x: Features, for_value: Features) -> Features:
    nn.head("logits", per_action(nn, x))
    return x


def actor_critic(
    nn: Builder, x: Features, for_value: Features, bins: Sequence[float] = ()
) -> Features:
    """Add a policy head and a value head. With `bins`, the value is a distribution over them."""
    nn.head("logits", per_action(nn, x))
    if bins:
        add_categorical_critic(nn, nn.dense(for_value, len(bins), SMALL_GAIN, "value"), bins)
    else:
        nn.head("value", nn.dense(for_value, 1, nn.value_gain, "value"))
    return x


def q_head(
    nn: Builder,
    x: Features,
    for_value: Features,
    dueling: bool,
    hiddens: Sequence[int],
    atoms: Sequence[float] = (),
    sigma: float = 0.0,
) -> Features:
    """DQN's heads: "logits" holds the action values, and "value" their maximum.

    With `atoms`, each action has a distribution over those returns, and its value is the mean.
    The distributions' logits are the head "atom_logits". With `sigma`, the layers are noisy.
    """

    def layer(x: Features, units: int, name: str, gain: float = RELU_GAIN) -> Features:
        return nn.noisy(x, units, sigma, name) if sigma else nn.dense(x, units, gain, name)

    def last_layer(x: Features, count: int, name: str, gain: float) -> Features:
        x = layer(x, count * (len(atoms) or 1), name, gain)
        return nn.node("reshape", [x], (count, len(atoms))) if atoms else x

    for number, units in enumerate(hiddens, start=1):
        x = nn.relu(layer(x, units, f"action_stream{number}"))
        if dueling:
            for_value = nn.relu(layer(for_value, units, f"value_stream{number}"))
    q = last_layer(x, nn.num_actions, "policy", SMALL_GAIN)
    value = last_layer(for_value, 1, "value", nn.value_gain)
    if dueling:  # Wang et al. 2016, equation 9
        q = nn.node("dueling", [value, q], q.shape)
    if atoms:
        nn.head("atom_logits", q)
        q = nn.node("action_means", [q], (nn.num_actions,), atoms=list(atoms))
    nn.head("logits", q)
    nn.head("value", nn.node("max", [q], (1,)))
    return x


def per_action(nn: Builder, x: Features) -> Features:
    return nn.dense(x, nn.num_actions, SMALL_GAIN, "policy")


def add_categorical_critic(nn: Builder, logits: Features, bins: Sequence[float]) -> None:
    nn.head("value_logits", logits)
    nn.head("value", nn.node("expectation", [logits], (1,), bins=list(bins)))
