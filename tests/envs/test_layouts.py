import numpy as np
import pytest
from gymnasium import spaces

from agent.errors import BadInput
from envs.layouts import ObservationReader
from envs.protocol import GameSpec
from tests.envs.playing import one_env, play
from tests.envs.wrappers import stacked_pong

PIXELS = np.random.default_rng(0).integers(256, size=(4, 20, 24, 3), dtype=np.uint8)
GREY, RGB, GREYS = PIXELS[0, ..., 0], PIXELS[0], PIXELS[..., 0]


def box(*shape, low=0, high=255, dtype=np.uint8):
    return spaces.Box(low, high, shape, dtype)


@pytest.mark.parametrize(
    ("observation", "layout", "frames"),
    [
        (GREY, "channels_last", GREY),
        (GREY[..., None], "channels_last", GREY),
        (RGB, "channels_last", RGB),
        (GREY[None], "channels_first", GREY),
        (np.moveaxis(RGB, -1, 0), "channels_first", RGB),
        (GREYS, "stack_first", GREYS),
        (GREYS[..., None], "stack_first", GREYS),
        (PIXELS, "stack_first", PIXELS),
        (np.moveaxis(PIXELS, -1, 1), "stack_first", PIXELS),
        (np.moveaxis(GREYS, 0, -1), "stack_last", GREYS),
        (np.moveaxis(PIXELS, 0, -1), "stack_last", PIXELS),
    ],
)
def test_images_in_every_layout_and_range(observation, layout, frames):
    for low, high, dtype, values in [
        (0, 255, np.uint8, observation),
        (0, 255, np.int64, observation),
        (0, 255, np.float64, observation),
        (0, 1, np.float32, observation / 255),
        (-1, 1, np.float32, observation / 127.5 - 1),
    ]:
        space = box(*observation.shape, low=low, high=high, dtype=dtype)
        reader = ObservationReader("it", space, None)
        assert (reader.layout, reader.frame_shape) == (layout, frames.shape)
        np.testing.assert_array_equal(reader.read(values.astype(dtype)), frames)


@pytest.mark.parametrize(
    "space",
    [
        box(20, 30, low=-np.inf, high=np.inf, dtype=np.float32),
        box(19, 19, low=0, high=2, dtype=np.int8),
        box(10, 10, 4),
        box(4, 128),
        spaces.Dict(board=box(7, 7, 3), turn=spaces.Discrete(2)),
    ],
)
def test_boards_and_tables_are_vectors(space):
    assert ObservationReader("it", space, None).frame_shape == (spaces.flatdim(space),)


@pytest.mark.parametrize(
    ("space", "layout", "message"),
    [
        (box(16, 16, 16), None, "ambiguous.*channels_last.*stack_first.*stack_last.*vector"),
        (box(84, 4, 84), None, "ambiguous"),
        (box(32, 84, 84), None, "ambiguous"),
        (box(84, 84, 3, low=0, high=10, dtype=np.float32), None, r"lie in \[0, 10\]"),
        (box(84, 84, low=0, high=np.inf, dtype=np.float32), "channels_last", "finite bounds"),
        (box(84, 84, 4), "channels_last", "are not channels_last"),
        (spaces.Discrete(4), "stack_first", "are not stack_first"),
        (spaces.Dict(camera=box(64, 64, 3)), None, "image inside a Dict"),
        (spaces.Sequence(box(2)), None, "hold a Sequence"),
        (spaces.Discrete(10**9), None, "the limit is 16,777,216"),
    ],
)
def test_refusals(space, layout, message):
    with pytest.raises(BadInput, match=message):
        ObservationReader("it", space, layout)


def test_a_named_layout_settles_it():
    assert ObservationReader("it", box(3, 20, 20), "stack_first").frame_shape == (3, 20, 20)
    assert ObservationReader("it", box(84, 4, 84), "vector").frame_shape == (28_224,)
    depths = ObservationReader("it", box(1, 2, low=0, high=5, dtype=np.float32), "channels_last")
    assert depths.read(np.float32([[1, 5]])).tolist() == [[51, 255]]


def test_a_game_under_gymnasiums_own_preprocessing_is_seen_as_it_comes():
    batch, buffers, _ = one_env(GameSpec("tests.envs.wrappers:stacked_pong", atari=False))
    reference = stacked_pong()
    reference.reset(seed=0)
    expected = [np.moveaxis(reference.step(2)[0], 0, -1) for _ in range(20)]
    np.testing.assert_array_equal(play(batch, buffers, [2] * 20)["observations"], expected)
