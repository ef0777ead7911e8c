"""Recording play as a video, with no display."""

import os
from pathlib import Path

from agent.display.encoder import FORMATS, VideoEncoder
from agent.display.scene import SceneMaker
from agent.errors import BadInput
from agent.interfaces import StepView
from agent.processes import with_variables

_GAME_WIDTH = 320  # smaller games are enlarged by a whole factor to about this


def check_recordable(path: Path) -> None:
    """Refuse, before any game is played, a video that could not be recorded."""
    if path.suffix.lower() not in FORMATS:
        raise BadInput(f"cannot record {path}: the name must end in {', '.join(FORMATS)}.")
    try:
        with with_variables({"OPENCV_LOG_LEVEL": os.environ.get("OPENCV_LOG_LEVEL", "SILENT")}):
            import cv2  # noqa: F401
    except ImportError as error:
        raise BadInput(
            f"a video needs OpenCV, which does not load ({error}).\n"
            "pip uninstall -y opencv-python && pip install --force-reinstall opencv-python-headless"
        ) from None


class VideoRecorder:
    """A `Spectator` that records every step, as the plain game or as the viewer's panel."""

    def __init__(
        self, path: Path, scenes: SceneMaker, step_seconds: float, panel: bool, overlay: bool
    ) -> None:
        self._path, self._scenes, self._step_seconds = path, scenes, step_seconds
        self._panel, self._overlay = panel, overlay
        self._encoder: VideoEncoder | None = None

    def wants_frame(self) -> bool:
        return True

    def show(self, view: StepView) -> None:
        import cv2

        from agent.display.panel import draw_game, draw_panel

        self._scenes.note(view)
        scene = self._scenes.scene(view, overlay=self._overlay)
        if self._panel or not scene.picture.size:
            frame = draw_panel(scene)
        else:
            frame = draw_game(scene, max(1, _GAME_WIDTH // scene.picture.shape[1]))
        if self._encoder is None:
            size = frame.shape[1], frame.shape[0]
            self._encoder = VideoEncoder(self._path, size, 1 / self._step_seconds)
        # An environment may change the size of its picture; a video cannot.
        self._encoder.add(cv2.resize(frame, self._encoder.size, interpolation=cv2.INTER_NEAREST))

    def close(self) -> None:
        if self._encoder:
            self._encoder.close()
