import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from envs.preprocess import obs_preprocess, push_frames


def test_rgb_frames_keep_their_order():
    frames = np.zeros((4, 210, 160, 3), np.uint8)
    frames[2:] = 255
    result = obs_preprocess(frames)
    assert result.dtype == np.uint8
    assert [np.unique(frame).tolist() for frame in result] == [[0], [0], [255], [255]]


def test_one_frame_keeps_its_stack_axis():
    assert obs_preprocess(np.zeros((1, 210, 160), np.uint8)).shape == (1, 84, 84)


@pytest.mark.parametrize("size", [84, 42])
def test_no_thin_line_vanishes(size):
    lines = (255 * np.eye(210, dtype=np.uint8))[:, :, None].repeat(160, axis=2)
    assert obs_preprocess(lines, size).max(axis=(1, 2)).min() >= 51


def test_red_is_0_299_of_white():
    red = np.full((1, 210, 160, 3), (255, 0, 0), np.uint8)
    assert np.unique(obs_preprocess(red)).tolist() == [76]


@pytest.mark.parametrize("frames", [np.zeros((1, 9, 9)), np.zeros((9, 9), np.uint8)])
def test_other_arrays_are_refused(frames):
    with pytest.raises(ValueError, match="uint8"):
        obs_preprocess(frames)


@given(st.integers(1, 24), st.integers(1, 24), st.integers(1, 12), st.integers(0, 99))
def test_resize_is_the_exact_mean_over_each_area(height, width, size, seed):
    frames = np.random.default_rng(seed).integers(256, size=(2, height, width), dtype=np.uint8)
    fine = frames.repeat(size, axis=1).repeat(size, axis=2)
    means = fine.reshape(2, size, height, size, width).mean(axis=(2, 4))
    np.testing.assert_array_equal(obs_preprocess(frames, size), np.rint(means))


@pytest.mark.parametrize("height", [210, 214, 220, 230, 250])
def test_resize_differs_from_opencv_only_by_the_rounding_of_halves(height):
    frame = np.random.default_rng(0).integers(256, size=(height, 160), dtype=np.uint8)
    theirs = cv2.resize(frame, (84, 84), interpolation=cv2.INTER_AREA)
    difference = np.abs(obs_preprocess(frame[None])[0].astype(int) - theirs)
    assert difference.max() <= 1
    assert difference.mean() < 0.005


@given(st.integers(1, 3), st.integers(1, 5))
def test_push_frames_equals_concatenation(count, depth):
    random = np.random.default_rng(0)
    stacks = random.integers(256, size=(count, 3, 3, depth), dtype=np.uint8)
    frames = random.integers(256, size=(count, 3, 3, 1), dtype=np.uint8)
    expected = np.concatenate([stacks[..., 1:], frames], axis=-1)
    push_frames(stacks, frames)
    np.testing.assert_array_equal(stacks, expected)
