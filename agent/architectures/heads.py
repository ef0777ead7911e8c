"""Whole networks: a torso, and the heads that a kind of learner puts on it."""

from collections.abc import Sequence

from agent.architectures.builder import Builder, Features
from agent.architectures.graph import Graph
from agent.architectures.torsos import Torso
from envs.protocol import Spaces

_POLICY_GAIN = 0.01  # the first policy is close to uniform
_SLOPE_UNIT = 0.1  # at 1, an optimiser's step moves Q by more than the gaps between actions


def run_torso(torso: Torso, nn: Builder) -> Features:
    start, features = len(nn.nodes), torso(nn, nn.observation)
    if not isinstance(features, Features):
        raise TypeError(f"it must return its last layer, and returned {features!r}")
    read = {features.place, *(place for node in nn.nodes for place in node.inputs)}
    for place, node in enumerate(nn.nodes[start:], start):
        if place not in read:
            raise ValueError(f"the result of {node.name or node.op} is never used")
    return features


def features_only(torso: Torso, spaces: Spaces) -> Graph:
    nn = Builder(spaces.observation_shape)
    return nn.graph(features=nn.flatten(run_torso(torso, nn)))


def policy_only(torso: Torso, spaces: Spaces) -> Graph:
    nn = Builder(spaces.observation_shape)
    return nn.graph(logits=_policy_head(nn, run_torso(torso, nn), spaces))


def actor_critic(
    torso: Torso, spaces: Spaces, separate: bool | None = None, bins: Sequence[float] = ()
) -> Graph:
    """With `bins`, the critic is a distribution over those values, and "value" is its mean."""
    nn, for_policy, for_value = _two_streams(torso, spaces, separate)
    logits = _policy_head(nn, for_policy, spaces)
    if not bins:
        return nn.graph(logits=logits, value=nn.dense(for_value, 1, nn.value_gain, "value"))
    value_logits = nn.dense(for_value, len(bins), _POLICY_GAIN, "value")
    mean = nn.node("expectation", [value_logits], (1,), bins=list(bins))
    return nn.graph(logits=logits, value=mean, value_logits=value_logits)


def q_network(
    torso: Torso, spaces: Spaces, separate: bool | None, dueling: bool, hiddens: Sequence[int]
) -> Graph:
    """Its logits are action values, and its value is their maximum."""
    nn, for_actions, for_value = _two_streams(torso, spaces, separate)
    for number, units in enumerate(hiddens, start=1):
        for_actions = nn.relu(nn.dense(for_actions, units, name=f"action_stream{number}"))
        if dueling:
            for_value = nn.relu(nn.dense(for_value, units, name=f"value_stream{number}"))
    q, value = _policy_head(nn, for_actions, spaces), nn.dense(for_value, 1, nn.value_gain, "value")
    if dueling:  # Wang et al. 2016, equation 9
        q = nn.node("dueling", [value, q], q.shape)
    return nn.graph(logits=q, value=nn.node("max", [q], (1,)))


def tilted_q_network(
    torso: Torso, spaces: Spaces, separate: bool | None, bins: Sequence[float]
) -> Graph:
    """A dueling head for distributions. Its critic is the best action's, as in q_lambda.py."""
    nn, for_actions, for_value = _two_streams(torso, spaces, separate)
    slopes = _SLOPE_UNIT * _policy_head(nn, for_actions, spaces)
    average = nn.dense(for_value, len(bins), _POLICY_GAIN, "value")
    best = nn.node("tilt", [average, slopes], average.shape)
    mean = nn.node("expectation", [best], (1,), bins=list(bins))
    return nn.graph(logits=slopes, value=mean, value_logits=best)


def _policy_head(nn: Builder, features: Features, spaces: Spaces) -> Features:
    return nn.dense(features, spaces.num_actions, _POLICY_GAIN, "policy")


def _two_streams(
    torso: Torso, spaces: Spaces, separate: bool | None
) -> tuple[Builder, Features, Features]:
    """The features for the policy, and those for the value: the same, or a second torso's."""
    nn = Builder(spaces.observation_shape)
    features = run_torso(torso, nn)
    if not (nn.separate_value if separate is None else separate):
        return nn, features, features
    nn.prefix = "value_"
    return nn, features, run_torso(torso, nn)
