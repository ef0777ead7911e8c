import numpy as np
import pytest

from agent.errors import NotFinite
from agent.ops.sampling import choose_actions, log_softmax


def test_logits_are_softmaxed_once():
    log_policy = log_softmax(np.array([[10, 0]] * 2, np.float32))
    assert choose_actions(log_policy, np.array([0.99995, 0.99996])).tolist() == [0, 1]


def test_evenly_spaced_draws_give_the_probabilities():
    log_policy = np.log(np.tile([0.2, 0.5, 0.3], (1000, 1)))
    actions = choose_actions(log_policy, (np.arange(1000) + 0.5) / 1000)
    assert np.bincount(actions).tolist() == [200, 500, 300]


def test_extreme_draws_never_choose_an_impossible_action():
    log_policy = log_softmax(np.array([[-1e4, 0, -1e4]] * 2, np.float32))
    assert choose_actions(log_policy, np.array([0, np.nextafter(1, 0)])).tolist() == [1, 1]


def test_greedy():
    assert choose_actions(np.log([[0.3, 0.4, 0.3]]), None).tolist() == [1]


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_logits_that_are_not_finite_are_an_error(bad):
    with pytest.raises(NotFinite):
        log_softmax(np.array([[0, bad]]))
