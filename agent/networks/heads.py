"""Whole networks: a torso, and the named heads that a kind of learner puts on it."""

from collections.abc import Callable, Sequence

from agent.networks.builder import Builder, Features
from agent.networks.graph import Graph
from agent.networks.torsos import Torso
from envs.protocol import Spaces

# From the torso's features, and from those that the value reads, to the features of the policy.
Heads = Callable[[Builder, Features, Features], Features]

_POLICY_GAIN = 0.01  # the first policy is close to uniform
_SLOPE_UNIT = 0.1  # at 1, an optimiser's step moves Q by more than the gaps between actions


def main_graph(
    torso: Torso,
    heads: Heads,
    add_heads: Callable[[Builder, Features], None],
    spaces: Spaces,
    separate_value: bool | None = None,
) -> Graph:
    """The network that acts. `separate_value` overrules the torso's own choice."""
    nn = Builder(spaces.observation_shape, spaces.num_actions)
    features = for_value = torso(nn, nn.observation)
    if not isinstance(features, Features):
        raise TypeError(f"it must return its last layer, and returned {features!r}")
    nn.check_all_used(features)
    if nn.separate_value if separate_value is None else separate_value:
        for_value = nn.copy(features, "value_")
    for_policy = heads(nn, features, for_value)
    start = len(nn.nodes)
    add_heads(nn, features)
    nn.check_all_used(features, start)
    return nn.graph(for_policy)


def further_graph(function: Callable[..., Features | None], spaces: Spaces) -> Graph:
    """Its outputs are its heads, and any layer that it returns, as its features."""
    nn = Builder(spaces.observation_shape, spaces.num_actions)
    features = function(nn, nn.observation)
    if not isinstance(features, Features) and (features is not None or not nn.heads):
        raise TypeError(f"a network must call nn.head or return a layer, and returned {features!r}")
    nn.check_all_used(features)
    if (graph := nn.graph(features)).memory_sizes:
        raise ValueError("only the network that acts can have an nn.lstm")
    return graph


def policy_only(nn: Builder, x: Features, for_value: Features) -> Features:
    nn.head("logits", _by_action(nn, x))
    return x


def actor_critic(
    nn: Builder, x: Features, for_value: Features, bins: Sequence[float] = ()
) -> Features:
    """With `bins`, the critic is a distribution over those values."""
    nn.head("logits", _by_action(nn, x))
    if bins:
        _distribution(nn, nn.dense(for_value, len(bins), _POLICY_GAIN, "value"), bins)
    else:
        nn.head("value", nn.dense(for_value, 1, nn.value_gain, "value"))
    return x


def action_values(
    nn: Builder, x: Features, for_value: Features, dueling: bool, hiddens: Sequence[int]
) -> Features:
    """Its logits are action values, and its value is their maximum."""
    for number, units in enumerate(hiddens, start=1):
        x = nn.relu(nn.dense(x, units, name=f"action_stream{number}"))
        if dueling:
            for_value = nn.relu(nn.dense(for_value, units, name=f"value_stream{number}"))
    q, value = _by_action(nn, x), nn.dense(for_value, 1, nn.value_gain, "value")
    if dueling:  # Wang et al. 2016, equation 9
        q = nn.node("dueling", [value, q], q.shape)
    nn.head("logits", q)
    nn.head("value", nn.node("max", [q], (1,)))
    return x


def tilted_action_values(
    nn: Builder, x: Features, for_value: Features, bins: Sequence[float]
) -> Features:
    """A dueling head for distributions. Its critic is the best action's, as in q_lambda.py."""
    slopes = _SLOPE_UNIT * _by_action(nn, x)
    nn.head("logits", slopes)
    average = nn.dense(for_value, len(bins), _POLICY_GAIN, "value")
    _distribution(nn, nn.node("tilt", [average, slopes], average.shape), bins)
    return x


def _by_action(nn: Builder, x: Features) -> Features:
    return nn.dense(x, nn.num_actions, _POLICY_GAIN, "policy")


def _distribution(nn: Builder, logits: Features, bins: Sequence[float]) -> None:
    nn.head("value_logits", logits)
    nn.head("value", nn.node("expectation", [logits], (1,), bins=list(bins)))
