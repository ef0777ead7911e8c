"""Networks and learners as a user might write them, right and wrong. Use as tests.plugins:NAME."""

from collections import Counter, deque

import numpy as np

from agent.api import A2C, DQN, RolloutLearner, setting, tf


def everything(nn, x):
    """Each operation that has a form in ONNX, on sides that padding must round."""
    x = nn.coordinates(nn.relu(nn.conv(x, 4, 4, stride=3, padding="same")))
    x = nn.norm(x + 0.5 * nn.conv(x, 6, 3, padding="same"))
    pools = (nn.pool(x, 3, 2, "same", kind) for kind in ("max", "mean"))
    x = nn.flatten(nn.pool(nn.concat(*pools), 2, stride=1))
    return vectors(nn, x)


def vectors(nn, x):
    gated = nn.tanh(nn.dense(x, 8)) * nn.sigmoid(nn.dense(x, 8))
    return nn.concat(nn.relu(nn.norm(gated)), 2 * nn.norm(gated + gated - gated, learned=False))


def two_memories(nn, x, nlstm=3):
    return nn.lstm(nn.lstm(x, nlstm), 5, layer_norm=True)


def swish(nn, x):
    return nn.tensorflow(tf.nn.silu, nn.dense(x, 8))


def learned_slope(nn, x):
    return nn.tensorflow(
        lambda x, slope: tf.maximum(x, slope * x), nn.dense(x, 8), nn.weight([8], 0.2)
    )


def unequal(nn, x):
    return nn.dense(x, 3) + nn.dense(x, 4)


def forgetful(nn, x):
    nn.relu(nn.dense(x, 3))
    return x


def silent(nn, x):
    nn.dense(x, 3)


def eager(nn, x):
    return np.tanh(x)


def misshapen(nn, x):
    return nn.tensorflow(lambda x: x[:, :2], nn.dense(x, 8))


class RewardPrediction(A2C):
    """A2C with one more loss term, on data of its own."""

    class Settings(A2C.Settings):
        reward_coef: float = setting(2.0, "weight of predicting the reward", 0, 10)
        horizon: float = 0.5  # a name that FeUdal has too, as a whole number
        nsteps = 7

    def loss(self, output, batch, **weights):
        terms = super().loss(output, batch, **weights)
        error = tf.reduce_mean(tf.square(output.features[..., 0] - batch.extras["rewards"]))
        return terms | {"loss": terms["loss"] + self.config.reward_coef * error, "error": error}

    def batch_of(self, rollout):
        return super().batch_of(rollout)._replace(extras={"rewards": rollout.rewards})


class Hoarder(RolloutLearner):
    """Logs a number that depends on every kind of attribute that is saved."""

    def setup(self):
        self.count, self.later, self.array = 0, None, np.zeros(2)
        self.variable, self.own_random = tf.Variable(0.0), np.random.default_rng(1)
        self.recent, self.table = deque(maxlen=2), {"sums": [np.float32(0)]}
        self.pair, self.visits = (tf.Variable(1.0), 0), Counter()

    def learn(self, rollout, progress):
        self.count += 1
        self.later = (self.later or 0.0) + self.random.random()
        self.array += self.own_random.random(2)
        self.variable.assign_add(1.5)
        self.recent.append(self.later)
        self.table["sums"].append(self.table["sums"][-1] + np.float32(0.1))
        parts = [self.count, *self.array, self.variable.numpy(), *self.recent, *self.table["sums"]]
        self.pair[0].assign_add(0.5)
        self.pair = (self.pair[0], self.pair[1] + 1)
        self.visits[self.count % 2, "any"] += 1
        parts += [self.pair[0].numpy(), self.pair[1], self.visits[1, "any"]]
        return {"total": sum(map(float, parts))}


class CountingDQN(DQN):
    """With an attribute and a loss term of its own."""

    def setup(self):
        super().setup()
        self.count = 0

    def loss(self, output, batch):
        return super().loss(output, batch) | {"spread": tf.math.reduce_std(output.logits)}

    def learn(self, rollout, progress):
        self.count += 1
        return super().learn(rollout, progress) | {"count": self.count}


class Unsaved(A2C):
    def setup(self):
        super().setup()
        self._constant, self.seen = object(), iter(range(9))


class Normaliser:
    def __call__(self, rewards):
        return rewards


class UnsavedLater(A2C):
    def learn(self, rollout, progress):
        self.function, self.normalise = np.tanh, Normaliser()
        return super().learn(rollout, progress)


class Bloated(A2C):
    def setup(self):
        super().setup()
        self.notes = ["x" * 1000] * 5000


class Stray(A2C):
    def setup(self):
        super().setup()
        self.temperature = tf.Variable(1.0)

    def loss(self, output, batch, **weights):
        heads = output.heads | {"logits": output.logits / self.temperature}
        return super().loss(output._replace(heads=heads), batch, **weights)


def dropout(nn, x):
    return nn.tensorflow(lambda x: tf.nn.dropout(x, 0.1), nn.dense(x, 8))


def one_minus(nn, x):
    return 1 - nn.sigmoid(nn.dense(x, 8))


class Detached(A2C):
    def loss(self, output, batch, **weights):
        return {"loss": tf.reduce_mean(batch.returns)}


class Bare(A2C):
    def loss(self, output, batch, **weights):
        return tf.reduce_mean(output.values)


class Misspelt(A2C):
    def loss(self, output, batch, **weights):
        return {"loss": output.valeus}


class Listed(A2C):
    class Settings(A2C.Settings):
        widths: tuple = (1, 2)


class Unready(A2C):
    def setup(self):
        raise KeyError("no such part")
