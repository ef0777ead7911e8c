import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.ops.statistics import Moments, explained_variance, standardize


def of(*samples, dtype=np.float32):
    return Moments.of(np.array(samples, dtype))


def test_standardize():
    assert standardize(np.array([1.0, 3.0])) == pytest.approx([-1, 1])
    assert standardize(np.array([2.0, 2.0])).tolist() == [0, 0]


def test_explained_variance():
    assert explained_variance(np.array([0.0, 1.0]), np.array([0.0, 2.0])) == 0.75
    assert math.isnan(explained_variance(np.array([0.0, 1.0]), np.array([3.0, 3.0])))


def test_moments_neither_overflow_nor_cancel():
    assert of(0, 200, dtype=np.uint8).variance == 100**2
    assert of(10000, 10002).variance == 1


def test_empty_batches_change_nothing():
    assert of(1, 3).merge(of()).mean == 2
    merged = of().merge(of()).merge(of(1, 3))
    assert (merged.count, merged.mean, merged.variance) == (2, 2, 1)


def test_held_moments_are_frozen():
    frozen = of(1, 3)
    assert frozen.merge(of(11)).mean == 5
    assert frozen.mean == 2


@given(st.lists(st.lists(st.integers(-1000, 1000)), min_size=1).filter(any))
def test_merging_equals_pooling(batches):
    merged = Moments.empty(())
    for batch in batches:
        merged = merged.merge(of(*batch))
    pooled = np.concatenate(batches)
    assert (merged.mean, merged.variance) == pytest.approx((pooled.mean(), pooled.var()), abs=1e-6)
