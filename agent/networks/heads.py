"""Whole networks: a torso (the hidden layers), and the heads (output layers) of each learner."""

from collections.abc import Callable, Sequence

from agent.networks.builder import Builder, Features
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
    nn: Builder, x: Features, for_value: Features, dueling: bool, hiddens: Sequence[int]
) -> Features:
    """DQN's heads: "logits" holds the action values, and "value" their maximum."""
    for number, units in enumerate(hiddens, start=1):
        x = nn.relu(nn.dense(x, units, name=f"action_stream{number}"))
        if dueling:
            for_value = nn.relu(nn.dense(for_value, units, name=f"value_stream{number}"))
    q, value = per_action(nn, x), nn.dense(for_value, 1, nn.value_gain, "value")
    if dueling:  # Wang et al. 2016, equation 9
        q = nn.node("dueling", [value, q], q.shape)
    nn.head("logits", q)
    nn.head("value", nn.node("max", [q], (1,)))
    return x


def per_action(nn: Builder, x: Features) -> Features:
    return nn.dense(x, nn.num_actions, SMALL_GAIN, "policy")


def add_categorical_critic(nn: Builder, logits: Features, bins: Sequence[float]) -> None:
    nn.head("value_logits", logits)
    nn.head("value", nn.node("expectation", [logits], (1,), bins=list(bins)))
