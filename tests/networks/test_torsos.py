import pytest

from agent.config import learners
from agent.config.feasibility import check_training
from agent.errors import BadInput
from agent.networks.graph import same_padding
from tests.helpers import configure


def graph_of(**settings):
    config, spaces = configure(**settings)
    return learners.learner_of(config).build_graph(config, spaces)


@pytest.mark.parametrize(
    ("name", "side", "features", "count"),
    [
        ("cnn", 84, 3136, 1_687_719),
        ("cnn_acktr", 84, 1568, 866_439),
        ("cnn_small", 84, 2592, 677_943),
        ("cnn_compact", 42, 1568, 421_975),
        ("cnn_fast", 42, 512, 142_391),
        # Convolutions: 1,430, 6,944 and 18,496. Then 73,856, 2 x 33,024 and 1,799.
        ("cnn_global", 42, 576, 168_573),
        # Convolutions: 592 + 4 x 2,320, 4,640 + 4 x 9,248, and 5 x 9,248. Then 991,488 and 1,799.
        ("impala_cnn", 84, 3872, 1_091_031),
        ("impala_cnn_lstm", 84, 3872, 1_091_031 + 4 * 256 * 513),
    ],
)
def test_sizes(name, side, features, count):
    graph = graph_of(network=name, frame_size=side)
    assert (graph.shapes["fc1/kernel"][0], graph.weight_count) == (features, count)


def test_deepqs_network_is_padded_and_has_two_streams():
    shapes = graph_of(alg="deepq", network="conv_only", hiddens="[256]").shapes
    assert shapes["action_stream1/kernel"] == shapes["value_stream1/kernel"] == (7744, 256)
    assert (shapes["policy/kernel"], shapes["value/kernel"]) == ((256, 6), (256, 1))


def test_baselines_arguments_shape_the_network():
    cartpole = {"env": "CartPole-v1"}
    shapes = graph_of(num_layers=3, num_hidden=7, value_network="shared", **cartpole).shapes
    assert [shape for name, shape in shapes.items() if "kernel" in name] == [
        *[(4, 7), (7, 7), (7, 7)],
        *[(7, 2), (7, 1)],
    ]
    assert graph_of(network="lstm", nlstm=9, **cartpole).memory_sizes == [18]
    assert "value_conv3/bias" in graph_of(value_network="copy").shapes


@pytest.mark.parametrize(
    "typed",
    [
        {"network": "mlp", "num_hidden": 64, "num_layers": 2, "value_network": "copy"},
        {"network": "lstm", "nlstm": 128, "value_network": "shared"},
        {"network": "linear", "nlstm": 128, "num_hidden": 64},
    ],
)
def test_typing_a_networks_defaults_gives_the_same_run(typed):
    plain = configure(env="CartPole-v1", network=typed["network"])
    assert configure(env="CartPole-v1", **typed) == plain


def test_an_argument_that_the_network_does_not_take_is_refused():
    with pytest.raises(BadInput, match="the network cnn takes no num_hidden"):
        configure(num_hidden=32)


@pytest.mark.parametrize(
    ("side", "size", "stride", "margins"),
    [(84, 8, 4, (2, 2)), (21, 4, 2, (1, 2)), (6, 1, 3, (0, 0))],
)
def test_same_padding(side, size, stride, margins):
    assert same_padding(side, size, stride) == margins


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"network": "unequal"}, r"(?s)unequal failed.*plugins.py.*in unequal.*\(3,\) and \(4,\)"),
        ({"network": "forgetful"}, "the result of relu is never used"),
        ({"network": "silent"}, "must return its last layer, and returned None"),
        ({"network": "eager"}, r"(?s)np.tanh\(x\).*use nn.tensorflow"),
        ({"network": "everything"}, r"(?s)in everything.*needs rows, columns and channels"),
        ({"network": "swich"}, "has no swich. Did you mean swish"),
        ({"network": "np"}, "is not a network"),
        ({"network": "swish", "alg": "ars"}, "not with tests.plugins:swish's nn.tensorflow"),
        ({"network": "learned_slope", "alg": "acktr"}, "K-FAC cannot train the nn.weight"),
        ({"network": "two_memories", "optimizer": "kfac"}, "K-FAC cannot train the recurrent"),
    ],
)
def test_a_mistake_in_a_users_network_is_named(settings, message):
    settings = settings | {"network": f"tests.plugins:{settings['network']}"}
    with pytest.raises(BadInput, match=message) as caught:
        check_training(*configure(env="CartPole-v1", **settings))
    assert "builder.py" not in str(caught.value)
