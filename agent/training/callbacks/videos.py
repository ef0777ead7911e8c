"""Short videos of one training game at an interval, as baselines' --save_video_interval makes."""

import contextlib

from agent.display.scene import SceneMaker
from agent.display.video import VideoRecorder
from agent.interfaces import StepView
from agent.storage.atomic import replacing
from agent.training.callbacks.base import Callback
from agent.training.run import Run


class Videos(Callback):
    """Also a `Spectator`: it is asked once a step whether it wants a frame, and so counts steps."""

    def __init__(self, scenes: SceneMaker) -> None:
        self._scenes = scenes
        self._frames_left = 0
        self._open = contextlib.ExitStack()

    def on_start(self, run: Run) -> None:
        self._config, self._folder = run.config, run.directory / "videos"
        self._step = run.steps // run.config.num_env

    def on_end(self, run: Run) -> None:
        self._open.close()

    def wants_frame(self) -> bool:
        config = self._config
        if not self._frames_left and self._step % config.save_video_interval == 0:
            path = self._folder / f"step-{self._step * config.num_env:012d}.mp4"
            draft = self._open.enter_context(replacing(path))
            self._recorder = VideoRecorder(
                draft, self._scenes, config.step_seconds, panel=False, overlay=False
            )
            self._open.callback(self._recorder.close)
            self._frames_left = config.save_video_length
        self._step += 1
        return self._frames_left > 0

    def show(self, view: StepView) -> None:
        self._recorder.show(view)
        self._frames_left -= 1
        if not self._frames_left:
            self._open.close()
