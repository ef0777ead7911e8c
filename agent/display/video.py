"""Recording play as an MP4, WebM or GIF file, with imageio's FFmpeg. It needs no display."""

import contextlib
import math
import os
import signal
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from agent.display.scene import SceneMaker
from agent.errors import BadInput, RunFailure
from agent.interfaces import StepView
from agent.processes import STOP_SIGNALS, with_variables


class VideoFormat(NamedTuple):
    codec: str
    pixel_format: str
    filters: str
    options: str
    max_fps: float = math.inf


_EVEN_SIDES = "pad=ceil(iw/2)*2:ceil(ih/2)*2"  # yuv420p needs an even width and height
_BT601 = "-colorspace smpte170m"  # labels the colour space, so a video player need not guess
# Each GIF frame gets its own palette: with a shared one, FFmpeg would hold all frames in memory.
_PALETTE_PER_FRAME = (
    "split[a][b];[a]palettegen=stats_mode=single[palette];[b][palette]paletteuse=new=1:dither=none"
)
FORMATS = {
    ".mp4": VideoFormat(
        "libx264", "yuv420p", _EVEN_SIDES, f"{_BT601} -crf 18 -preset veryfast -movflags +faststart"
    ),
    ".webm": VideoFormat("libvpx", "yuv420p", _EVEN_SIDES, f"{_BT601} -crf 8 -b:v 4M -cpu-used 8"),
    # Browsers slow a GIF down to 10 frames a second if it asks for more than 50.
    ".gif": VideoFormat("gif", "pal8", _PALETTE_PER_FRAME, "-f gif", max_fps=50),
}
_INCOMPLETE = "the video could not be written in full. Is the disk full?"
_GAME_WIDTH = 320  # a smaller picture is enlarged by a whole factor, up to this width


def check_recordable(path: Path) -> None:
    """Check the file type and OpenCV now, so that no episode is played in vain."""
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
    """Records every step in a video: the game alone, or with the policy's panel beside it."""

    def __init__(
        self, path: Path, scenes: SceneMaker, step_seconds: float, panel: bool, overlay: bool
    ) -> None:
        self._path = str(path.absolute())  # FFmpeg could take a relative name for a URL or option
        self._format, self._fps = FORMATS[path.suffix.lower()], 1 / step_seconds
        self._scenes, self._panel, self._overlay = scenes, panel, overlay
        self._frames = 0
        self._ffmpeg: Any = None  # started at the first frame, which sets the video's size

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
        if self._ffmpeg is None:
            self._start_ffmpeg(size=(frame.shape[1], frame.shape[0]))
        # An environment may change the size of its picture, but a video has a single size.
        frame = cv2.resize(frame, self._size, interpolation=cv2.INTER_NEAREST)
        self._frames += 1
        try:
            self._ffmpeg.send(frame)
        except OSError:
            raise RunFailure(_INCOMPLETE) from None

    def _start_ffmpeg(self, size: tuple[int, int]) -> None:
        import imageio_ffmpeg

        video_format, self._size = self._format, size
        thinning = f"fps={video_format.max_fps}," if self._fps > video_format.max_fps else ""
        ffmpeg = imageio_ffmpeg.write_frames(
            self._path,
            size,
            fps=self._fps,
            codec=video_format.codec,
            pix_fmt_out=video_format.pixel_format,
            quality=None,
            macro_block_size=1,
            ffmpeg_log_level="quiet",
            output_params=["-vf", thinning + video_format.filters, *video_format.options.split()],
        )
        with _children_ignore_stop_signals():
            ffmpeg.send(None)
        self._ffmpeg = ffmpeg

    def close(self) -> None:
        if self._ffmpeg is None:
            return
        self._ffmpeg.close()
        # imageio does not report FFmpeg's exit status, so count the frames in the file.
        expected = int(self._frames * min(1, self._format.max_fps / self._fps))
        if _count_frames(self._path) < expected:
            raise RunFailure(_INCOMPLETE)


def _count_frames(path: str) -> int:
    """Count a video's frames. imageio's own counter is slow, and its FFmpeg consumes our stdin."""
    from imageio_ffmpeg import get_ffmpeg_exe

    command = [get_ffmpeg_exe(), "-i", path, "-c", "copy", "-f", "framecrc", "-"]
    with _children_ignore_stop_signals():
        listing = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).stdout
    return sum(not line.startswith(b"#") for line in listing.splitlines())


@contextlib.contextmanager
def _children_ignore_stop_signals() -> Iterator[None]:
    """An FFmpeg started in this block ignores Ctrl-C and the like, and so finishes its file."""
    # Turn off imageio's own Ctrl-C guard: it misses Slurm's signals, and is not thread-safe.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        with with_variables({"IMAGEIO_FFMPEG_NO_PREVENT_SIGINT": "1"}):
            yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
