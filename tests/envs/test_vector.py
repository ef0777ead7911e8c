import contextlib
import os
import signal

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.errors import WorkerFailure
from agent.seeds import Stream, derive_seed
from envs.making import describe
from envs.protocol import GameSpec
from envs.vector import VectorEnv, split_evenly

CARTPOLE = GameSpec("CartPole-v1", atari=False)


@contextlib.contextmanager
def vector(spec, **options):
    options = {"count": 5, "groups": 2, "workers": 1, "seed": 0} | options
    with contextlib.closing(VectorEnv(spec, describe(spec), **options)) as envs:
        envs.wait_until_ready()
        yield envs


def advance(envs, steps):
    seen = []
    for actions in np.random.default_rng(0).integers(2, size=(steps, envs.count)):
        for group in envs.groups:
            group.step(actions[group.envs])
        seen.append(envs.buffers.observations.copy())
    return np.array(seen)


@given(st.integers(1, 200), st.integers(1, 20))
def test_split_evenly(count, parts):
    pieces = [range(count)[cut] for cut in split_evenly(count, parts)]
    assert [index for piece in pieces for index in piece] == list(range(count))
    assert 0 < min(map(len, pieces)) >= max(map(len, pieces)) - 1


def test_neighbouring_runs_share_no_episodes():
    seeds = [
        derive_seed(run, Stream.TRAINING_EPISODES, n, 0) for run in range(8) for n in range(16)
    ]
    assert len(set(seeds)) == 128


def test_state_moves_between_any_numbers_of_workers():
    with vector(CARTPOLE, workers=3) as envs:
        advance(envs, 60)
        state, expected = envs.get_state(), advance(envs, 60)
    with vector(CARTPOLE, workers=1) as envs:
        assert envs.set_state(state) == 0
        np.testing.assert_array_equal(advance(envs, 60), expected)


@pytest.mark.parametrize(
    ("fault", "message"), [(signal.SIGKILL, r"died \(signal 9\)"), (signal.SIGSTOP, "no answer")]
)
def test_a_dead_or_hung_worker_is_an_error_and_is_cleared_away(fault, message):
    with vector(CARTPOLE, timeout=1) as envs:
        worker = envs._processes[0].pid
        os.kill(worker, fault)
        with pytest.raises(WorkerFailure, match=message):
            advance(envs, 2)
    assert not psutil.pid_exists(worker)


def test_an_environments_exception_is_passed_on():
    with (
        vector(GameSpec("tests.odd_envs:Raising-v0", atari=False)) as envs,
        pytest.raises(WorkerFailure, match=r"(?s)odd_envs.py.*RuntimeError: the joystick fell off"),
    ):
        advance(envs, 2)


def test_a_long_request_to_a_hung_worker_does_not_hang_us():
    with vector(CARTPOLE, timeout=1) as envs:
        os.kill(envs._processes[0].pid, signal.SIGSTOP)
        with pytest.raises(WorkerFailure, match="no answer"):
            envs.groups[0].connections[0].ask("restore", 0, [0] * 1_000_000)


@pytest.mark.slow
def test_a_restore_that_outlasts_the_timeout_is_no_hang():
    with vector(GameSpec("tests.odd_envs:Slow-v0", atari=False), count=2, timeout=2) as envs:
        advance(envs, 6)
        reports = []
        assert envs.set_state(envs.get_state(), lambda *report: reports.append(report)) == 0
    assert (reports[0], reports[-1]) == ((0, 12), (12, 12))
    assert reports == sorted(set(reports))
    assert 0 < reports[1][0] < 6  # within an episode, too
