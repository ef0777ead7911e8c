import json
import os
import resource
import signal

import cv2
import imageio_ffmpeg
import numpy as np
import psutil
import pytest
from PIL import Image, ImageSequence

from agent import api
from agent.display.scene import SceneMaker
from agent.display.video import VideoRecorder
from agent.errors import RunFailure
from agent.interfaces import StepView
from agent.processes import STOP_SIGNALS
from tests.helpers import command, finish, latest, start, train_here, wait_for

SUFFIXES = [".mp4", ".webm", ".gif"]


def frames_of(path):
    if path.suffix == ".gif":
        with Image.open(path) as gif:
            return [np.array(frame.convert("RGB")) for frame in ImageSequence.Iterator(gif)]
    video, frames = cv2.VideoCapture(str(path)), []
    while (frame := video.read()[1]) is not None:
        frames.append(frame[..., ::-1])
    return frames


def description_of(path):
    reader = imageio_ffmpeg.read_frames(str(path))
    description = next(reader)
    reader.close()
    return description


def record(path, pictures, fps=15):
    recorder = VideoRecorder(path, SceneMaker("Game", ["A"]), 1 / fps, False, False)
    for picture in pictures:
        recorder.show(StepView(picture, np.zeros(1), np.zeros(0), 0, np.zeros(1), 0.0, 0.0))
    recorder.close()
    return path


def running_ffmpeg():
    (ffmpeg,) = (child for child in psutil.Process().children() if "ffmpeg" in child.name())
    return ffmpeg


def greys(count, shape=(16, 320, 3)):
    return [np.full(shape, 4 * index, np.uint8) for index in range(count)]


@pytest.mark.parametrize(("suffix", "tolerance"), [(".gif", 0.1), (".mp4", 3), (".webm", 3)])
def test_a_video_holds_every_frame_in_its_colours(suffix, tolerance, tmp_path, capfd):
    pictures = np.full((6, 210, 160, 3), (200, 60, 10), np.uint8)
    for picture, top in zip(pictures, (0, 40, 40, 80, 120, 160), strict=True):
        picture[top : top + 40, 20:100] = (0, top, 250)
    path = record(tmp_path / f"f{suffix}", pictures)
    error = np.array(frames_of(path), int)[:, ::2, ::2] - pictures
    assert np.abs(error).mean(axis=(1, 2, 3)).max() <= tolerance
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(("suffix", "codec"), [(".mp4", "h264"), (".webm", "vp8")])
def test_a_video_is_in_a_format_that_browsers_play(suffix, codec, tmp_path):
    video = description_of(record(tmp_path / f"f{suffix}", greys(30, (15, 321, 3))))
    assert (video["codec"].rstrip(","), video["size"], video["duration"]) == (codec, (322, 16), 2)
    assert video["pix_fmt"].startswith("yuv420p(")


@pytest.mark.parametrize("fps", [15, 60])
def test_a_gif_loops_at_the_games_speed(fps, tmp_path):
    with Image.open(record(tmp_path / "f.gif", greys(60), fps)) as gif:
        assert gif.info["loop"] == 0
        milliseconds = [frame.info["duration"] for frame in ImageSequence.Iterator(gif)]
    assert sum(milliseconds) == pytest.approx(60_000 / fps, abs=10)
    assert min(milliseconds) >= 20  # browsers slow shorter frames down


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_name_means_nothing_to_ffmpeg(suffix, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = f"-pipe:%03d é{suffix.upper()}"
    record((tmp_path / name).relative_to(tmp_path), greys(3))
    assert len(frames_of((tmp_path / name).rename(tmp_path / f"f{suffix}"))) == 3


def test_a_picture_that_changes_size_is_fitted_to_the_first(tmp_path):
    pictures = [np.full((side, 320, 3), side, np.uint8) for side in (20, 50, 10)]
    frames = frames_of(record(tmp_path / "f.gif", pictures))
    assert [(len(frame), frame.mean()) for frame in frames] == [(20, 20), (20, 50), (20, 10)]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_ffmpeg_outlasts_stop_signals(suffix, tmp_path):
    def pictures():
        yield from greys(30)  # more than a pipe holds, so FFmpeg is at work
        for number in STOP_SIGNALS:
            running_ffmpeg().send_signal(number)
        yield from greys(30)

    assert len(frames_of(record(tmp_path / f"f{suffix}", pictures()))) == 60


@pytest.mark.slow
def test_recording_the_panel_needs_no_display_and_changes_no_score(assault_run, tmp_path):
    line = ["evaluate", "--checkpoint", assault_run, "--max_frames=120", "--json"]
    recording = ["--video", tmp_path / "é.mp4", "--video_style=panel", "--saliency"]
    report = json.loads(command(*line, *recording, environment={"DISPLAY": ""}).stdout)
    frames = frames_of(tmp_path / "é.mp4")
    assert ([len(frames)], frames[0].shape) == (report["lengths"], (630, 880, 3))
    assert report == json.loads(command(*line, "--episodes=1").stdout)


@pytest.mark.slow
@pytest.mark.parametrize(("suffix", "number"), [(".mp4", signal.SIGINT), (".gif", signal.SIGTERM)])
def test_a_signal_to_the_process_group_leaves_a_whole_video(suffix, number, tmp_path):
    path = tmp_path / f"f{suffix}"
    line = ["evaluate", "--env=Pong", "--random", "--episodes=99", "--video", path]
    process = start(*line, start_new_session=True)
    wait_for(lambda: any(tmp_path.iterdir()))
    os.killpg(process.pid, number)
    assert finish(process).returncode == 128 + number
    assert list(tmp_path.iterdir()) == [path]
    assert frames_of(path)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs prlimit")
@pytest.mark.parametrize(("suffix", "count"), [(".mp4", 30), (".webm", 30), (".gif", 400)])
def test_a_video_that_does_not_fit_on_the_disk_is_a_failure(suffix, count, tmp_path, capfd):
    def pictures():
        yield from greys(1)
        resource.prlimit(running_ffmpeg().pid, resource.RLIMIT_FSIZE, (20_000, 20_000))
        yield from np.random.default_rng(0).integers(256, size=(count, 16, 320, 3), dtype=np.uint8)

    with pytest.raises(RunFailure, match="Is the disk full"):
        record(tmp_path / f"f{suffix}", pictures())
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("unwritable", ["folder", "clip"])
def test_a_clip_that_cannot_be_written_does_not_end_a_run(unwritable, tmp_path, capfd):
    class Obstruct(api.Callback):
        def on_start(self, run):
            if unwritable == "folder":
                (tmp_path / "videos").touch()
            else:
                (tmp_path / "videos").mkdir()
                (tmp_path / "videos/.step-000000000000.partial.mp4").symlink_to("absent/clip")

    settings = {"env": "Pong", "ram": True, "num_env": 1, "workers": 1, "num_timesteps": 40}
    train_here(tmp_path, [Obstruct()], **settings, save_video_interval=30, save_video_length=5)
    assert latest(tmp_path).agent_steps == 40
    assert "training goes on without a clip" in capfd.readouterr().err
    clips = [path.name for path in tmp_path.glob("videos/*")]
    assert clips == ["step-000000000030.mp4"] * (unwritable == "clip")
