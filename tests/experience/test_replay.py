import tracemalloc
import types
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.experience import frames
from agent.experience.replay import Replay
from envs.protocol import Spaces

GAMES, GAMMA = 2, 0.5


def history(steps, depth, seed):
    """Whole stacks, as a naive replay would keep them."""
    random = np.random.default_rng(seed)
    ends = random.choice(3, (steps, GAMES), p=[0.7, 0.15, 0.15])
    first = np.vstack([np.ones((1, GAMES), bool), ends > 0])
    observations = np.zeros((steps + 1, GAMES, 2, 2, depth), np.uint8)
    for t in range(steps + 1):
        observations[t, ~first[t], ..., :-1] = observations[t - 1, ~first[t], ..., 1:]
        observations[t, ..., -1] = random.integers(1, 256, (GAMES, 2, 2))
    return types.SimpleNamespace(
        observations=observations,
        first=first,
        actions=random.integers(9, size=(steps, GAMES)),
        rewards=random.integers(-8, 9, (steps, GAMES)),
        terminated=ends == 1,
        truncated=ends == 2,
    )


def naive(played, t, game, steps):
    reward, discount, end = 0, 1, t
    while end < t + steps and discount and not played.truncated[end, game]:
        reward += discount * played.rewards[end, game]
        discount *= 0 if played.terminated[end, game] else GAMMA
        end += 1
    stacks = played.observations[:, game]
    return stacks[t], played.actions[t, game], reward, discount, stacks[end], end > t


@given(
    length=st.integers(10, 150),
    rows=st.integers(10, 70),
    depth=st.integers(1, 4),
    steps=st.integers(1, 5),
    cut=st.integers(0, 10),
    seed=st.integers(0, 99),
    plain_bytes=st.sampled_from([1, 50, 200, 10**6]),
    block=st.integers(1, 12),
)
def test_replay_equals_the_naive_one_also_across_saving(
    length, rows, depth, steps, cut, seed, plain_bytes, block
):
    played, spaces = history(length, depth, seed), Spaces((2, 2, depth), ())
    with mock.patch.object(frames, "PLAIN_BYTES", plain_bytes):
        saved, replay = (
            Replay(spaces, GAMES, rows * GAMES, steps, GAMMA, block_rows=block) for _ in range(2)
        )
    cut = length - cut
    saved.add(types.SimpleNamespace(**{k: v[:cut] for k, v in vars(played).items()}))
    replay.set_state(saved.get_state())
    replay.add(types.SimpleNamespace(**{k: v[cut:] for k, v in vars(played).items()}))

    assert replay.usable_rows == range(max(0, length - rows) + depth - 1, length - steps)
    places = [(t, game) for t in replay.usable_rows for game in range(GAMES)]
    found = replay.transitions(*np.array(places).T)
    expected = zip(*(naive(played, t, game, steps) for t, game in places), strict=True)
    for column, wanted in zip(found[:-1], expected, strict=True):  # all but `extras`
        np.testing.assert_array_equal(column[0], wanted)


@pytest.mark.parametrize("row", [19, 28, 20.0])
@pytest.mark.parametrize("method", [Replay.transitions, Replay.sequences])
def test_a_row_that_is_not_usable_is_refused(method, row):
    replay = Replay(Spaces((2, 2, 1), ()), GAMES, 20, 2, GAMMA)
    replay.add(history(30, 1, 0))
    method(replay, [20, 27], [0, 1])
    with pytest.raises(ValueError, match=r"usable_rows, range\(20, 28\)"):
        method(replay, [row], [0])


def test_frames_that_come_stacked_are_kept_whole():
    played = history(12, 3, 0)
    played.observations = np.random.default_rng(0).integers(256, size=(13, GAMES, 2, 2, 3))
    replay = Replay(Spaces((2, 2, 3), (), layout="stack_first"), GAMES, 40, 1, GAMMA)
    replay.add(played)
    assert replay.usable_rows == range(11)
    found = replay.transitions(np.arange(11), np.ones(11, int))
    np.testing.assert_array_equal(found.observations[0], played.observations[:11, 1])


@given(length=st.integers(20, 90), depth=st.integers(1, 4), steps=st.integers(1, 8))
def test_sequences_come_back_as_they_were_played(length, depth, steps):
    played = history(length, depth, length)
    played.actions = np.arange(length * GAMES).reshape(length, GAMES)
    replay = Replay(Spaces((2, 2, depth), ()), GAMES, 30 * GAMES, steps, GAMMA)
    replay.add(played)
    starts = np.array(replay.usable_rows)
    games = starts % GAMES
    found = replay.sequences(starts, games)
    for name, column in vars(played).items():
        rows = starts + np.arange(steps + (name in ("observations", "first")))[:, None]
        np.testing.assert_array_equal(getattr(found, name), column[rows, games])


def test_old_frames_are_compressed_and_then_forgotten(monkeypatch):
    monkeypatch.setattr(frames, "PLAIN_BYTES", 1)
    store = frames.Frames(Spaces((100, 100, 1), ()), GAMES, capacity=200, block_rows=10)
    screens = np.random.default_rng(0).integers(256, size=(GAMES, 100, 100, 1), dtype=np.uint8)
    tracemalloc.start()
    for row in range(2000):
        screens[:, 0, 0] = row % 256
        store.write(row, screens)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    # Noise does not shrink, so each block takes a little more than its first frame.
    assert held < 1.5 * (200 / 10) * screens.nbytes
    found = store.read(np.array([1800, 1985]), 15, np.array([0, 1]))
    assert found[:, :, 0, 0, 0].T.tolist() == [list(range(8, 23)), list(range(193, 208))]
