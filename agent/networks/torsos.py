"""The built-in networks, from the observation to the features that the heads read.

`NETWORKS` in config/settings.py lists those that `--network` accepts. A parameter named
`num_layers`, `num_hidden` or `nlstm` is set by the flag of that name.
"""

from collections.abc import Callable

from agent.networks.builder import Builder, Features

Torso = Callable[[Builder, Features], Features]


def cnn(nn: Builder, x: Features) -> Features:
    """The DQN network of Mnih et al. 2015, often called the Nature CNN."""
    return nn.relu(nn.dense(conv_nature(nn, x), 512))


def conv_nature(nn: Builder, x: Features) -> Features:
    """`cnn` without its dense layer, for Rainbow, whose head has dense layers of its own."""
    x = nn.relu(nn.conv(x, 32, 8, stride=4))
    x = nn.relu(nn.conv(x, 64, 4, stride=2))
    return nn.relu(nn.conv(x, 64, 3))


def conv_der(nn: Builder, x: Features) -> Features:
    """The two convolutions of data-efficient Rainbow (van Hasselt et al. 2019)."""
    x = nn.relu(nn.conv(x, 32, 5, stride=5))
    return nn.relu(nn.conv(x, 64, 5, stride=5))


def conv_only(nn: Builder, x: Features) -> Features:
    """As in baselines' deepq: `cnn`'s convolutions, but padded, and no dense layer."""
    for filters, size, stride in ((32, 8, 4), (64, 4, 2), (64, 3, 1)):
        x = nn.relu(nn.conv(x, filters, size, stride, padding="same"))
    return x


def cnn_acktr(nn: Builder, x: Features) -> Features:
    """`cnn` with half the filters in its last convolution, for a cheaper K-FAC (Wu et al. 2017)."""
    x = nn.relu(nn.conv(x, 32, 8, stride=4))
    x = nn.relu(nn.conv(x, 64, 4, stride=2))
    x = nn.relu(nn.conv(x, 32, 3))
    return nn.relu(nn.dense(x, 512))


def cnn_small(nn: Builder, x: Features) -> Features:
    """The smaller, first DQN network, of Mnih et al. 2013."""
    x = nn.relu(nn.conv(x, 16, 8, stride=4))
    x = nn.relu(nn.conv(x, 32, 4, stride=2))
    return nn.relu(nn.dense(x, 256))


def cnn_compact(nn: Builder, x: Features) -> Features:
    """Like `cnn`, but with smaller and fewer filters, for frames of 42x42."""
    x = nn.relu(nn.conv(x, 16, 4, stride=2))
    x = nn.relu(nn.conv(x, 32, 4, stride=2))
    x = nn.relu(nn.conv(x, 32, 3))
    return nn.relu(nn.dense(x, 256))


def cnn_fast(nn: Builder, x: Features) -> Features:
    """For frames of 42x42, at a third of `cnn_compact`'s weights."""
    nn.value_head(gain=0.01)
    x = nn.pool(nn.relu(nn.conv(x, 16, 4, stride=2)), 2)
    x = nn.relu(nn.conv(x, 32, 4, stride=2))
    return nn.relu(nn.norm(nn.dense(x, 256), learned=False))


def cnn_global(nn: Builder, x: Features) -> Features:
    """For frames of 42x42. Heavy pooling pushes the network to learn objects' relative positions.

    The ReLUs come after the max-pools, which gives the same result with less work. The last layer
    is the product of two dense layers, as in Hadamax (Kooi et al. 2025).
    """
    nn.value_head(gain=0.01)
    x = nn.relu(nn.pool(nn.conv(x, 22, 4, stride=2), 2))  # 2 coordinates make 24: 3 AVX registers
    x = nn.relu(nn.pool(nn.conv(nn.coordinates(x), 32, 3, padding="same"), 2))
    x = nn.relu(nn.pool(nn.conv(x, 64, 3, padding="same"), min(3, *x.shape[:2]), stride=1))
    x = nn.relu(nn.norm(nn.dense(x, 128), learned=False))
    gate = nn.relu(nn.norm(nn.dense(x, 256), learned=False))
    return gate * nn.norm(nn.dense(x, 256), learned=False)


def impala_cnn(nn: Builder, x: Features) -> Features:
    """IMPALA's ResNet (Espeholt et al. 2018, figure 3). `gain=1` keeps the residual sums small."""
    for filters in (16, 32, 32):
        x = nn.pool(nn.conv(x, filters, 3, padding="same", gain=1), 3, stride=2, padding="same")
        for _ in range(2):
            inner = nn.conv(nn.relu(x), filters, 3, padding="same", gain=1)
            x = x + nn.conv(nn.relu(inner), filters, 3, padding="same", gain=1)
    return nn.relu(nn.dense(nn.relu(x), 256))


def cnn_lstm(nn: Builder, x: Features, nlstm: int = 128) -> Features:
    return nn.lstm(cnn(nn, x), nlstm)


def cnn_lnlstm(nn: Builder, x: Features, nlstm: int = 128) -> Features:
    return nn.lstm(cnn(nn, x), nlstm, layer_norm=True)


def cnn_compact_lstm(nn: Builder, x: Features, nlstm: int = 128) -> Features:
    return nn.lstm(cnn_compact(nn, x), nlstm)


def impala_cnn_lstm(nn: Builder, x: Features, nlstm: int = 256) -> Features:
    return nn.lstm(impala_cnn(nn, x), nlstm)


def mlp(nn: Builder, x: Features, num_layers: int = 2, num_hidden: int = 64) -> Features:
    # Give the value its own layers: fitting large returns would saturate the policy's tanh units.
    nn.value_head(separate=True)
    for _ in range(num_layers):
        x = nn.tanh(nn.dense(x, num_hidden))
    return x


def lstm(nn: Builder, x: Features, nlstm: int = 128) -> Features:
    return nn.lstm(nn.tanh(nn.dense(x, 64)), nlstm)


def linear(nn: Builder, x: Features) -> Features:
    return x
