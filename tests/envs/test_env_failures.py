"""A user's environment that gives something unusable is named as the cause."""

import gymnasium
import numpy as np
import pytest

from agent.errors import EnvFailure
from envs.making import make_environment
from envs.protocol import GameSpec
from tests.helpers import command_here
from tests.odd_envs import Plain


class LateNanObservation(Plain):
    def observe(self):
        return super().observe() * (np.nan if self.lifetime > 20 else 1)


class LateNanImage(LateNanObservation):
    observation_space = gymnasium.spaces.Box(0, 1, (16, 16), np.float32)

    def observe(self):
        return np.resize(super().observe(), (16, 16))


class Drawing(Plain):
    render_mode, picture = "rgb_array", None

    def render(self):
        return self.picture


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("LateNanObservation", ["train", "--num_env=1", "--log_path=run"]),
        ("LateNanImage", ["evaluate", "--random", "--num_env=1"]),
    ],
)
def test_an_observation_that_is_not_finite_is_the_envs_fault(name, line, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = command_here(*line, f"--env={__name__}:{name}")
    assert result.returncode == 1
    assert f"error: {__name__}:{name} gave an observation that holds nan" in result.stderr
    assert "--lr" not in result.stderr
    assert "recovering" not in result.stderr


def drawn(picture, monkeypatch):
    monkeypatch.setattr(Drawing, "picture", picture)
    return make_environment(GameSpec(f"{__name__}:Drawing", atari=False), drawable=True).render()


@pytest.mark.parametrize(
    ("picture", "pixel"),
    [
        (np.full((2, 5), 0.95, np.float32), [242, 242, 242]),
        (np.full((2, 5, 1), 7), [7, 7, 7]),
        (np.full((2, 5, 4), [1, 2, 3, 255], np.uint8), [1, 2, 3]),
    ],
)
def test_a_grey_or_rgba_picture_becomes_rgb(picture, pixel, monkeypatch):
    assert drawn(picture, monkeypatch).tolist() == [[pixel] * 5] * 2


def test_an_environment_may_draw_nothing(monkeypatch):
    assert drawn(None, monkeypatch) is None


@pytest.mark.parametrize("picture", [np.zeros((3, 20, 20)), np.zeros((0, 0, 3)), "a board"])
def test_what_is_no_picture_is_refused(picture, monkeypatch):
    with pytest.raises(EnvFailure, match="must give rows and columns of grey, RGB or RGBA"):
        drawn(picture, monkeypatch)
