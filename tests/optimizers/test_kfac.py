import numpy as np
import pytest
import scipy.linalg
import tensorflow as tf

from agent.networks.layers import fc
from agent.ops.critics import sampled_categorical_loss
from agent.ops.losses import kl_divergence
from agent.optimizers.kfac.factors import measure_factors
from agent.optimizers.kfac.steps import KFAC, KFACSettings

RANDOM = np.random.default_rng(0)
GRADIENT = {"l/kernel": RANDOM.normal(size=(2, 1, 2, 3)), "l/bias": RANDOM.normal(size=3)}
GRADIENT = {name: value.astype(np.float32) for name, value in GRADIENT.items()}


def positive(width, seed):
    rows = np.random.default_rng(seed).normal(size=(20, width)).astype(np.float32)
    return rows.T @ rows / 20


GOOD = {"l/inputs": positive(5, 1), "l/outputs": 3 * positive(3, 2)}


def flat(tensors):
    return np.concatenate([np.ravel(tensors["l/kernel"]), np.ravel(tensors["l/bias"])])


def optimizer(**settings):
    weights = {name: tf.Variable(0 * value) for name, value in GRADIENT.items()}
    defaults = {"clip": 1e9, "momentum": 0.0, "decay": 0.0, "inverse_interval": 1}
    return KFAC(weights, KFACSettings(**defaults | settings)), weights


def move(kfac, weights, factors, gradient=GRADIENT, learning_rate=1.0):
    before = flat(weights)
    kfac.absorb([factors])
    metrics = kfac.step([gradient], learning_rate)
    return before - flat(weights), metrics


def damped_kronecker(damping, shift=0.0):
    a, g = (
        factor + shift * factor.diagonal().mean() * np.eye(len(factor)) for factor in GOOD.values()
    )
    return np.kron(a, g) + damping * np.eye(15)


@pytest.mark.parametrize("damping", [1e-12, 0.01, 1.0])
def test_preconditioning_equals_an_explicit_kronecker_solve(damping):
    step, metrics = move(*optimizer(damping=damping), GOOD)
    expected = np.linalg.solve(damped_kronecker(damping), flat(GRADIENT))
    np.testing.assert_allclose(step, expected, rtol=1e-4, atol=1e-6)
    assert (metrics["trust_scale"], metrics["kfac_failures"]) == (1, 0)


@pytest.mark.parametrize("shards", [2, 4])  # with 4, one shard has none of the 3 eigenvectors
def test_a_step_in_shards_equals_the_whole_one(shards):
    whole, expected = move(*optimizer(clip=0.001), GOOD)
    kfac, weights = optimizer(clip=0.001)
    kfac.absorb([GOOD])
    metrics = kfac.step([{name: g / shards for name, g in GRADIENT.items()}] * shards, 1.0)
    np.testing.assert_allclose(-flat(weights), whole, rtol=1e-4)
    assert metrics == pytest.approx(expected, rel=1e-4)


def test_the_trust_region_bounds_the_quadratic_form():
    step, metrics = move(*optimizer(clip=0.001), GOOD, learning_rate=0.25)
    assert metrics["trust_scale"] < 1
    assert step @ damped_kronecker(0.01) @ step == pytest.approx(0.001, rel=1e-4)


def test_momentum_is_an_average_of_natural_steps():
    plain, _ = move(*optimizer(), GOOD)
    kfac, weights = optimizer(momentum=0.9)
    for share in (0.1, 0.19):
        np.testing.assert_allclose(move(kfac, weights, GOOD)[0], share * plain, rtol=1e-4)


def test_factors_are_a_mean_at_first_and_then_a_moving_average():
    kfac, seen = optimizer(decay=0.6)[0], []
    for value in (4, 2, 8):
        kfac.absorb([{name: value * np.ones_like(factor) for name, factor in GOOD.items()}])
        seen.append(kfac.get_state()["factors"]["l/outputs"][0, 0])
    assert seen == pytest.approx([4, 3, 5])


def test_statistics_and_inverses_keep_their_periods():
    kfac, weights = optimizer(stats_interval=2, inverse_interval=6)
    wanted, inverted, last = [], [], None
    for update in range(13):
        wanted.append(int(kfac.wants_factors))
        move(kfac, weights, {name: (update + 1) * factor for name, factor in GOOD.items()})
        inverse = kfac.get_state()["eigenvalues"]["l/inputs"]
        inverted.append(int(not np.array_equal(inverse, last)))
        last = inverse
    assert np.flatnonzero(wanted).tolist() == [0, 1, 2, 4, 6, 8, 10, 12]
    assert np.flatnonzero(inverted).tolist() == [0, 1, 2, 4, 6, 12]


def test_a_steps_measured_kl_is_half_the_clip():
    random, seed = np.random.default_rng(0), tf.constant([3, 4])
    inputs = tf.constant(random.normal(size=(50_000, 4)) + 0.5, tf.float32)
    weights = {
        "l/kernel": tf.Variable(random.normal(size=(4, 3)) * 0.05, dtype=tf.float32),
        "l/bias": tf.Variable([0.5, 0.0, -0.5]),
    }
    with tf.GradientTape(persistent=True) as tape:
        before, trace = fc(inputs, weights["l/kernel"], weights["l/bias"])
        sampled = sampled_categorical_loss(before, seed)
        loss = -tf.reduce_mean(inputs[:, 0] * tf.nn.log_softmax(before)[:, 1])
    kfac = KFAC(weights, KFACSettings(clip=0.001, damping=1e-8, momentum=0.0))
    derivatives = {"l": tape.gradient(sampled, trace.preactivations)}
    kfac.absorb([measure_factors(weights, {"l": trace}, derivatives, None, seed)])
    assert kfac.step([tape.gradient(loss, weights)], 0.25)["trust_scale"] < 1
    after, _ = fc(inputs, weights["l/kernel"], weights["l/bias"])
    divergence = kl_divergence(tf.nn.log_softmax(before), tf.nn.log_softmax(after))
    assert np.mean(divergence) == pytest.approx(0.0005, rel=0.05)


def sabotage(monkeypatch, attempts, how):
    """Make the first `attempts` at each factor fail. Returns the precision of every attempt."""
    real, seen = scipy.linalg.eigh, {}

    def eigh(matrix, **options):
        seen.setdefault(len(matrix), []).append(matrix.dtype.name)
        if len(seen[len(matrix)]) > attempts:
            return real(matrix, **options)
        if how == "raises":
            raise np.linalg.LinAlgError("did not converge")
        return np.ones(len(matrix)), np.full_like(matrix, np.nan)

    monkeypatch.setattr(scipy.linalg, "eigh", eigh)
    return seen


@pytest.mark.parametrize("how", ["raises", "returns NaN"])
@pytest.mark.parametrize(("attempts", "shift"), [(1, 0.0), (2, 0.01)])
def test_a_failure_is_retried_in_float64_and_then_with_more_damping(
    how, attempts, shift, monkeypatch
):
    seen = sabotage(monkeypatch, attempts, how)
    step, metrics = move(*optimizer(), GOOD)
    expected = np.linalg.solve(damped_kronecker(0.01, shift), flat(GRADIENT))
    np.testing.assert_allclose(step, expected, rtol=1e-4, atol=1e-6)
    assert seen[5] == ["float32"] + ["float64"] * attempts
    assert metrics["kfac_failures"] == 2 * attempts


def test_when_every_retry_fails_the_last_good_decomposition_stays(monkeypatch):
    kfac, weights = optimizer()
    expected, _ = move(kfac, weights, GOOD)
    sabotage(monkeypatch, 3, "raises")
    step, metrics = move(kfac, weights, {name: 9 * factor for name, factor in GOOD.items()})
    np.testing.assert_allclose(step, expected, rtol=1e-4)
    assert metrics["kfac_failures"] == 6


def test_with_no_good_decomposition_yet_the_step_follows_the_gradient(monkeypatch):
    sabotage(monkeypatch, 3, "raises")
    np.testing.assert_allclose(move(*optimizer(), GOOD)[0], flat(GRADIENT) / 1.01, rtol=1e-5)


def test_an_indefinite_factor_still_gives_a_step_downhill():
    step, _ = move(*optimizer(), GOOD | {"l/inputs": np.diag(np.float32([1, 1, 1, 1, -0.1]))})
    assert 0 < step @ flat(GRADIENT) < np.inf


@pytest.mark.parametrize("bad", [np.inf, np.nan])
def test_a_measurement_that_is_not_finite_is_dropped(bad):
    kfac, weights = optimizer()
    expected, _ = move(kfac, weights, GOOD)
    step, metrics = move(kfac, weights, GOOD | {"l/inputs": np.full((5, 5), bad, np.float32)})
    np.testing.assert_allclose(step, expected, rtol=1e-4)
    assert metrics["kfac_failures"] == 1


@pytest.mark.parametrize("size", [0.0, 1e30])
def test_a_zero_or_overflowing_gradient_moves_nothing(size):
    gradient = {name: size * value for name, value in GRADIENT.items()}
    step, metrics = move(*optimizer(clip=0.001), GOOD, gradient)
    assert not step.any()
    assert metrics["kfac_failures"] == (size > 0)


@pytest.mark.parametrize("zero", [["l/inputs"], ["l/outputs"], ["l/inputs", "l/outputs"]])
def test_zero_factors_give_a_bounded_step(zero):
    step, _ = move(*optimizer(clip=0.001), GOOD | {name: 0 * GOOD[name] for name in zero})
    assert 0 < np.linalg.norm(step) <= np.sqrt(0.001 / 0.01) * 1.001


def test_other_kinds_of_weights_are_refused():
    with pytest.raises(ValueError, match="lstm/bias"):
        KFAC({"lstm/bias": tf.Variable([0.0])}, KFACSettings())


def test_a_gain_is_divided_by_its_diagonal_and_counts_towards_the_trust_region():
    weights = {"norm1/gain": tf.Variable([1.0, 1.0])}
    kfac = KFAC(weights, KFACSettings(clip=0.25, damping=1.0, momentum=0.0))
    kfac.absorb([{"norm1/gain": np.float32([3, 15])}])
    metrics = kfac.step([{"norm1/gain": np.float32([6, 16])}], 1.0)
    assert metrics["trust_scale"] == pytest.approx(
        0.1
    )  # 6 x 1.5 + 16 x 1 = 25, and 0.1² x 25 = 0.25
    assert weights["norm1/gain"].numpy() == pytest.approx([0.85, 0.9])


@pytest.mark.parametrize(("clip_rate", "share"), [(None, 1), (0.25, 0.1)])
def test_a_falling_rate_shrinks_a_bounded_step_only_if_the_clip_is_annealed(clip_rate, share):
    early, late = (
        move(*optimizer(clip=1e-5, clip_rate=clip_rate), GOOD, learning_rate=rate)[0]
        for rate in (0.25, 0.025)
    )
    np.testing.assert_allclose(late, share * early, rtol=1e-4)
