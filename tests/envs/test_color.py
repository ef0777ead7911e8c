import numpy as np
import pytest

from agent import api
from envs.preprocess import color_preprocess, obs_preprocess, resize
from envs.protocol import GameSpec
from envs.view import AgentView
from tests.helpers import command_here, outcome, train_here

COLOR = {"env": "MsPacman", "color": True, "num_env": 2, "nsteps": 8, "max_frames": 300}
COLOR |= {"observation_warmup": 16, "num_timesteps": 192, "keep_background": True}


@pytest.mark.parametrize(
    ("rgb", "y_cb_cr"),
    [((255, 0, 0), (76, 85, 255)), ((0, 0, 255), (29, 255, 107)), ((90, 90, 90), (90, 128, 128))],
)
def test_the_colours_of_bt601(rgb, y_cb_cr):
    frames = color_preprocess(np.full((1, 210, 160, 3), rgb, np.uint8), 42)
    assert {tuple(pixel) for pixel in frames.reshape(-1, 3).tolist()} == {y_cb_cr}


def test_each_channel_is_resized_as_a_grey_frame_is():
    frames = np.random.default_rng(0).integers(0, 256, (2, 210, 160, 3), np.uint8)
    alone = np.stack([obs_preprocess(frames[..., channel], 42) for channel in range(3)], axis=-1)
    np.testing.assert_array_equal(resize(frames, 42), alone)


def test_an_observation_is_the_grey_stack_and_the_newest_frames_colour():
    env = AgentView(GameSpec("ms_pacman", color=True, frame_size=42), "rgb_array")
    env.reset(seed=0)
    frames = []
    for _ in range(90):
        observation = env.step(2)[0]
        frames.append(color_preprocess(env.render()[None], 42)[0])
    expected = np.dstack([*(frame[..., 0] for frame in frames[-4:-1]), frames[-1]])
    np.testing.assert_array_equal(observation, expected)
    assert not np.array_equal(observation[..., 0], observation[..., 3])


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["fast", "best"])
def test_a_run_in_colour_resumes_exactly_and_is_exported(preset, tmp_path):
    import onnxruntime

    settings = COLOR | {"preset": preset} | ({"batch_size": 32} if preset == "best" else {})
    train_here(tmp_path / "whole", **settings)
    train_here(tmp_path / "paused", **settings, stop_after=96)
    train_here(tmp_path / "paused", **settings)
    assert outcome(tmp_path / "paused") == outcome(tmp_path / "whole")
    agent = f"--checkpoint={tmp_path / 'whole'}"
    assert command_here("export", agent, f"--out={tmp_path / 'a.onnx'}").returncode == 0
    video = [f"--video={tmp_path / 'a.mp4'}", "--video_style=panel", "--saliency"]
    assert command_here("evaluate", agent, *video, "--max_frames=60").returncode == 0
    frames = api.make_env(tmp_path / "whole").reset(seed=0)[0][None]
    session = onnxruntime.InferenceSession(tmp_path / "a.onnx")
    (values,) = session.run(["value"], {"observations": frames})
    assert frames.shape == (1, 42, 42, 6)
    assert values == pytest.approx(api.load_policy(tmp_path / "whole").act(frames).values, abs=1e-3)
