"""Screens that are shrunk from their colour numbers must have the bytes of shrunk pictures."""

import numpy as np
import pytest

from envs.atari import load_emulator
from envs.making import describe
from envs.names import atari_games
from envs.palette import SCREEN, brighter
from envs.protocol import GameSpec
from envs.vector import VectorEnv


@pytest.mark.parametrize(
    ("game", "size", "color"),
    [
        ("ms_pacman", 42, True),
        ("up_n_down", 84, False),
        ("asteroids", 64, True),
        ("pong", 53, False),
    ],
)
def test_a_batch_sees_what_its_environments_see_alone(game, size, color):
    spec = GameSpec(game, frame_size=size, color=color, max_frames=160)
    spaces, random = describe(spec), np.random.default_rng(0)
    batch, alone = (VectorEnv(spec, spaces, count=count, seed=0) for count in (4, 1))
    assert batch.groups[0].connections[0].batch._shrinker
    assert not alone.groups[0].connections[0].batch._shrinker
    for actions in random.integers(spaces.num_actions, size=(70, 4)):
        batch.groups[0].step(actions)
        alone.groups[0].step(actions[:1])
        np.testing.assert_array_equal(batch.buffers.observations[0], alone.buffers.observations[0])
    assert batch.recordings()[0] == alone.recordings()[0]


@pytest.mark.slow
def test_every_game_with_an_ntsc_screen_has_our_palette():
    seen = set()
    for ale in map(load_emulator, atari_games()):
        for frame in range(60 if tuple(ale.getScreenDims()) == SCREEN else 0):
            ale.act(ale.getLegalActionSet()[frame % 9])
            if frame % 10 == 9:
                numbers = ale.getScreen()
                assert (brighter(numbers, numbers, True) == ale.getScreenRGB()).all()
                assert (brighter(numbers, numbers, False) == ale.getScreenGrayscale()).all()
                seen |= set(np.unique(numbers))
    assert len(seen) == 128
