"""Saving an unfinished episode. `make test-games` runs this on all 104 games."""

import numpy as np
import pytest

from envs.names import atari_games
from envs.protocol import GameSpec
from envs.recordings import Recording
from tests.envs.playing import one_env, play, random_actions

# Those whose emulator state does not round-trip, or whose reset remembers earlier play.
SAMPLE = ["qbert", "tetris", "pitfall2", "miniature_golf", "amidar", "assault", "berzerk"]


def pytest_generate_tests(metafunc):
    if "rom" in metafunc.fixturenames:
        metafunc.parametrize("rom", atari_games() if metafunc.config.option.all_games else SAMPLE)


@pytest.mark.parametrize("sticky", [0, 0.25])
def test_a_restored_episode_goes_on_as_the_original(rom, sticky):
    spec = GameSpec(rom, sticky=sticky, max_frames=1000)
    original, buffers, num_actions = one_env(spec)
    play(original, buffers, random_actions(400, num_actions))  # into a later episode
    recording, observation = original.record()[0], buffers.observations.copy()
    assert recording.number >= 1

    restored, other_buffers, _ = one_env(spec)
    play(restored, other_buffers, random_actions(30, num_actions, seed=1))  # another past
    assert restored.restore(0, recording)
    other_buffers.observations[:] = observation

    future = random_actions(150, num_actions, seed=2)  # across the next reset
    expected, found = play(original, buffers, future), play(restored, other_buffers, future)
    for name in ("observations", "rewards", "scores", "lengths", "terminated", "truncated"):
        np.testing.assert_array_equal(found[name], expected[name], name)


def test_a_restore_that_arrives_elsewhere_starts_the_next_episode():
    batch, buffers, _ = one_env(GameSpec("pong"))
    play(batch, buffers, [2] * 40)
    assert not batch.restore(0, batch.record()[0]._replace(actions=[3] * 40))
    assert batch.record()[0][:2] == (1, [])


def test_an_episode_that_release_0_3_saved_on_its_last_spare_life_is_restored():
    batch, _, num_actions = one_env(GameSpec("bank_heist"))
    saved = Recording(0, random_actions(527, num_actions).tolist(), fingerprint=3737591580)
    assert batch.restore(0, saved)
    assert batch.record()[0] == saved


@pytest.mark.slow
@pytest.mark.parametrize("game", atari_games())
def test_every_game_loads_and_steps(game):
    batch, buffers, num_actions = one_env(GameSpec(game))
    frames = play(batch, buffers, random_actions(60, num_actions))["observations"]
    assert frames.shape == (60, 84, 84, 4)
    assert frames.any()
    assert batch.render().shape[1:] == (160, 3)
