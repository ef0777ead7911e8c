import pytest

from agent.ops.schedules import InverseLinearTimeDecay, schedule


def test_linear_decay_ends_at_zero_and_stays():
    decay = InverseLinearTimeDecay(0.25, 100)
    assert [decay(step) for step in (0, 1, 100, 101)] == pytest.approx([0.25, 0.2475, 0, 0])


def test_schedules_by_name():
    assert (schedule("linear", 2.0)(0.25), schedule("constant", 2.0)(0.25)) == (1.5, 2)
