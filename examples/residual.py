"""A small residual network.

atari-agent train --env Breakout --preset fast_acktr --network residual:residual
"""

from agent.api import Builder, Features


def block(nn: Builder, x: Features) -> Features:
    channels = x.shape[-1]
    inner = nn.relu(nn.conv(x, channels, 3, padding="same"))
    return nn.relu(x + nn.conv(inner, channels, 3, padding="same", gain=0.5))


def residual(nn: Builder, x: Features) -> Features:
    x = nn.pool(nn.relu(nn.conv(x, 16, 4, stride=2)), 2)
    x = block(nn, x)
    x = nn.relu(nn.conv(x, 32, 3, stride=2, padding="same"))
    x = block(nn, x)
    return nn.relu(nn.norm(nn.dense(x, 128)))
