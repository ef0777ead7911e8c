import json

import cv2
import numpy as np
import pytest
from PIL import Image, ImageSequence

from agent.display.film import Film
from agent.display.scene import SceneMaker
from agent.interfaces import Moment
from tests.helpers import command, finish, start, wait_for


def frames_of(path):
    if path.suffix == ".gif":
        with Image.open(path) as gif:
            return [np.array(frame.convert("RGB")) for frame in ImageSequence.Iterator(gif)]
    video, frames = cv2.VideoCapture(str(path)), []
    while (frame := video.read()[1]) is not None:
        frames.append(frame[..., ::-1])
    return frames


@pytest.mark.parametrize(("suffix", "tolerance"), [(".gif", 0), (".mp4", 5), (".webm", 5)])
def test_a_film_holds_every_frame_in_its_colours(suffix, tolerance, tmp_path, capfd):
    pictures = np.full((6, 210, 160, 3), (200, 60, 10), np.uint8)
    for picture, top in zip(pictures, (0, 40, 40, 80, 120, 160), strict=True):
        picture[top : top + 40, 20:100] = (0, top, 250)
    film = Film(tmp_path / f"f{suffix}", SceneMaker("Game", ["A"]), 1 / 15, False, False)
    for picture in pictures:
        film.show(Moment(picture, np.zeros(1), np.zeros(0), 0, np.zeros(1), 0.0, 0.0))
    film.close()
    error = np.array(frames_of(tmp_path / f"f{suffix}"), int)[:, ::2, ::2] - pictures
    assert np.abs(error).mean(axis=(1, 2, 3)).max() <= tolerance
    assert capfd.readouterr().err == ""


def test_filming_the_panel_needs_no_display_and_changes_no_score(assault_run, tmp_path):
    line = ["evaluate", "--checkpoint", assault_run, "--json"]
    filming = ["--video", tmp_path / "é.mp4", "--video_style=panel", "--saliency"]
    report = json.loads(command(*line, *filming, environment={"DISPLAY": ""}).stdout)
    frames = frames_of(tmp_path / "é.mp4")
    assert ([len(frames)], frames[0].shape) == (report["lengths"], (630, 880, 3))
    assert report == json.loads(command(*line, "--episodes=1").stdout)


def test_an_interrupted_film_is_kept_and_plays(tmp_path):
    process = start(
        "evaluate", "--env=Pong", "--random", "--episodes=99", "--video", tmp_path / "f.gif"
    )
    wait_for(lambda: any(path.stat().st_size for path in tmp_path.iterdir()))
    process.terminate()
    assert finish(process).returncode == 143
    assert [path.name for path in tmp_path.iterdir()] == ["f.gif"]
    assert frames_of(tmp_path / "f.gif")
