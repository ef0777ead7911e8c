"""Short films of one training game at an interval, as baselines' --save_video_interval makes."""

import contextlib
from pathlib import Path

from agent.config.settings import Config
from agent.display.film import Film
from agent.display.scene import SceneMaker
from agent.interfaces import Moment
from agent.runs.atomic import replacing


class Clips:
    """A `Spectator`. It is asked once a step whether it wants a frame, and so counts the steps."""

    def __init__(self, config: Config, scenes: SceneMaker, folder: Path, agent_steps: int) -> None:
        self._config, self._scenes, self._folder = config, scenes, folder
        self._step = agent_steps // config.num_env
        self._frames_left = 0
        self._open = contextlib.ExitStack()

    def wants_frame(self) -> bool:
        config = self._config
        if not self._frames_left and self._step % config.save_video_interval == 0:
            path = self._folder / f"step-{self._step * config.num_env:012d}.mp4"
            draft = self._open.enter_context(replacing(path))
            self._film = Film(draft, self._scenes, config.step_seconds, panel=False, overlay=False)
            self._open.callback(self._film.close)
            self._frames_left = config.save_video_length
        self._step += 1
        return self._frames_left > 0

    def show(self, moment: Moment) -> None:
        self._film.show(moment)
        self._frames_left -= 1
        if not self._frames_left:
            self.close()

    def close(self) -> None:
        self._open.close()
