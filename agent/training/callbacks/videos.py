"""--save_video_interval: short videos of one training environment, as in OpenAI's baselines."""

import contextlib
from collections.abc import Iterator

from agent.display.scene import SceneMaker
from agent.display.video import VideoRecorder
from agent.errors import RunFailure
from agent.interfaces import StepView
from agent.messages import warn
from agent.storage.atomic import replacing
from agent.training.callbacks import Callback
from agent.training.run import Run


class Videos(Callback):
    """Records the videos. At each step the sampler calls `show` if `wants_frame` returns True."""

    def __init__(self, scenes: SceneMaker) -> None:
        self._scenes = scenes
        self._frames_left = 0
        self._open = contextlib.ExitStack()

    def on_start(self, run: Run) -> None:
        self._config, self._folder = run.config, run.directory / "videos"
        self._step = run.steps // run.config.num_env

    def on_end(self, run: Run) -> None:
        with self._giving_up_on_failure():
            self._open.close()

    def wants_frame(self) -> bool:
        config = self._config
        if not self._frames_left and self._step % config.save_video_interval == 0:
            path = self._folder / f"step-{self._step * config.num_env:012d}.mp4"
            with self._giving_up_on_failure():
                draft = self._open.enter_context(replacing(path))
                self._recorder = VideoRecorder(
                    draft, self._scenes, config.step_seconds, panel=False, overlay=False
                )
                self._open.callback(self._recorder.close)
                self._frames_left = config.save_video_length
        self._step += 1
        return self._frames_left > 0

    def show(self, view: StepView) -> None:
        with self._giving_up_on_failure():
            self._recorder.show(view)
            self._frames_left -= 1
            if not self._frames_left:
                self._open.close()

    @contextlib.contextmanager
    def _giving_up_on_failure(self) -> Iterator[None]:
        """A video that cannot be written gives a warning, and training continues."""
        try:
            with contextlib.ExitStack() as on_failure:
                on_failure.push(self._open)  # on an error, `_open` deletes the partial video
                yield
                on_failure.pop_all()
        except (RunFailure, OSError) as error:
            self._frames_left = 0
            warn(f"training goes on without a clip in {self._folder}: {error}")
