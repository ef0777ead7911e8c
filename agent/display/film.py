"""Filming play to MP4, WebM or GIF, a frame at a time, with no display."""

import os
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from agent.display.scene import SceneMaker
from agent.display.terminal import hold_back_standard_error
from agent.interfaces import Moment
from envs.errors import BadInput, RunFailure

_CODECS = {".mp4": "mp4v", ".webm": "VP80"}  # OpenCV's wheels cannot write H.264
SUFFIXES = (*_CODECS, ".gif")
_GAME_WIDTH = 320  # smaller games are enlarged by a whole factor to about this


def check_filming(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise BadInput(f"cannot film to {path}: the name must end in {', '.join(SUFFIXES)}.")
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    try:
        import cv2  # noqa: F401
    except ImportError as error:
        raise BadInput(
            f"filming needs OpenCV, which does not load ({error}).\n"
            "pip uninstall -y opencv-python && pip install --force-reinstall opencv-python-headless"
        ) from None


class _Writer(Protocol):
    def add(self, frame: np.ndarray) -> None: ...

    def close(self) -> None: ...


class Film:
    """A `Spectator` that records every step, as the plain game or as the viewer's panel."""

    def __init__(
        self, path: Path, scenes: SceneMaker, step_seconds: float, panel: bool, overlay: bool
    ) -> None:
        self._path, self._scenes, self._step_seconds = path, scenes, step_seconds
        self._panel, self._overlay = panel, overlay
        self._writer: _Writer | None = None

    def wants_frame(self) -> bool:
        return True

    def show(self, moment: Moment) -> None:
        from agent.display.panel import draw_game, draw_panel

        self._scenes.note(moment)
        scene = self._scenes.scene(moment, overlay=self._overlay)
        if self._panel or not scene.picture.size:
            frame = draw_panel(scene)
        else:
            frame = draw_game(scene, max(1, _GAME_WIDTH // scene.picture.shape[1]))
        if self._writer is None:
            kind = _VideoWriter if self._path.suffix.lower() in _CODECS else _GifWriter
            self._writer = kind(self._path, frame.shape, self._step_seconds)
        self._writer.add(frame)

    def close(self) -> None:
        if self._writer:
            self._writer.close()


class _VideoWriter:
    def __init__(self, path: Path, shape: tuple[int, ...], frame_seconds: float) -> None:
        import cv2

        codec = cv2.VideoWriter.fourcc(*_CODECS[path.suffix.lower()])
        self._path, self._frames = str(path.absolute()), 0  # or FFmpeg may see a URL in it
        self._height, self._width = shape[0] // 2 * 2, shape[1] // 2 * 2
        with hold_back_standard_error():  # it remarks on WebM's codec tag
            self._video = cv2.VideoWriter(
                self._path, codec, 1 / frame_seconds, (self._width, self._height)
            )
        if not self._video.isOpened():
            raise BadInput(f"this OpenCV cannot write {path.suffix} files: try .gif.")

    def add(self, frame: np.ndarray) -> None:
        self._video.write(np.ascontiguousarray(frame[: self._height, : self._width, ::-1]))
        self._frames += 1

    def close(self) -> None:
        import cv2

        self._video.release()
        # OpenCV does not report a write that failed.
        if cv2.VideoCapture(self._path).get(cv2.CAP_PROP_FRAME_COUNT) < self._frames - 1:
            raise RunFailure("the film could not be written in full. Is the disk full?")


class _GifWriter:
    """Pillow's own animated `save` holds every frame. This writes each change as it comes."""

    def __init__(self, path: Path, shape: tuple[int, ...], frame_seconds: float) -> None:
        self._file, self._frame_seconds = path.open("wb"), frame_seconds
        self._previous: np.ndarray | None = None
        self._frames = 0

    def add(self, frame: np.ndarray) -> None:
        from PIL import GifImagePlugin, Image

        changed = np.ones(frame.shape[:2], bool)
        if self._previous is not None:
            changed = (frame != self._previous).any(axis=-1)
        (top, bottom), (left, right) = _span(changed.any(axis=1)), _span(changed.any(axis=0))
        patch = Image.fromarray(frame[top:bottom, left:right]).quantize(dither=Image.Dither.NONE)
        if self._previous is None:
            self._file.writelines(GifImagePlugin.getheader(patch.copy(), info={"loop": 0})[0])
        # A GIF counts in hundredths of a second; rounding the clock keeps the mean speed right.
        start, end = (
            round(100 * n * self._frame_seconds) for n in (self._frames, self._frames + 1)
        )
        options = {"duration": 10 * max(end - start, 2), "disposal": 1, "include_color_table": True}
        self._file.writelines(GifImagePlugin.getdata(patch, (left, top), **options))
        self._previous, self._frames = frame, self._frames + 1

    def close(self) -> None:
        self._file.write(b";")
        self._file.close()


def _span(marked: ArrayLike) -> tuple[int, int]:
    """From the first True to just after the last; a single place if there is none."""
    places = np.flatnonzero(marked).tolist() or [0]
    return places[0], places[-1] + 1
