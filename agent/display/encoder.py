"""Encoding RGB frames to MP4, WebM or GIF by imageio's FFmpeg, one frame at a time."""

import contextlib
import math
import signal
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from agent.errors import RunFailure
from agent.processes import STOP_SIGNALS, with_variables


class VideoFormat(NamedTuple):
    codec: str
    pixel_format: str
    filters: str
    options: str
    max_fps: float = math.inf


_EVEN_SIDES = "pad=ceil(iw/2)*2:ceil(ih/2)*2"  # yuv420p needs them
_BT601 = "-colorspace smpte170m"  # what FFmpeg converts to; a player must otherwise guess
# One palette for the whole GIF would keep every frame in memory until the last.
_PALETTE_PER_FRAME = (
    "split[a][b];[a]palettegen=stats_mode=single[palette];[b][palette]paletteuse=new=1:dither=none"
)
FORMATS = {
    ".mp4": VideoFormat(
        "libx264", "yuv420p", _EVEN_SIDES, f"{_BT601} -crf 18 -preset veryfast -movflags +faststart"
    ),
    ".webm": VideoFormat("libvpx", "yuv420p", _EVEN_SIDES, f"{_BT601} -crf 8 -b:v 4M -cpu-used 8"),
    # Browsers show a GIF's frame for a tenth of a second if it asks for less than a fiftieth.
    ".gif": VideoFormat("gif", "pal8", _PALETTE_PER_FRAME, "-f gif", max_fps=50),
}
_INCOMPLETE = "the video could not be written in full. Is the disk full?"


class VideoEncoder:
    """Takes frames of one `size` (width, height). The path's suffix chooses the format."""

    def __init__(self, path: Path, size: tuple[int, int], fps: float) -> None:
        import imageio_ffmpeg

        video_format = FORMATS[path.suffix.lower()]
        self._path = str(path.absolute())  # or FFmpeg may see a URL or an option in it
        self._frames, self._kept_share = 0, min(1, video_format.max_fps / fps)
        thinning = f"fps={video_format.max_fps}," if self._kept_share < 1 else ""
        self.size = size
        self._ffmpeg = imageio_ffmpeg.write_frames(
            self._path,
            size,
            fps=fps,
            codec=video_format.codec,
            pix_fmt_out=video_format.pixel_format,
            quality=None,
            macro_block_size=1,
            ffmpeg_log_level="quiet",
            output_params=["-vf", thinning + video_format.filters, *video_format.options.split()],
        )
        with _children_ignore_stop_signals():
            self._ffmpeg.send(None)  # starts FFmpeg

    def add(self, frame: np.ndarray) -> None:
        self._frames += 1
        try:
            self._ffmpeg.send(np.ascontiguousarray(frame))
        except OSError:
            raise RunFailure(_INCOMPLETE) from None

    def close(self) -> None:
        self._ffmpeg.close()
        # imageio does not report FFmpeg's exit status.
        if _count_frames(self._path) < int(self._frames * self._kept_share):
            raise RunFailure(_INCOMPLETE)


def _count_frames(path: str) -> int:
    """imageio's own counter decodes them all, and lets FFmpeg read the user's terminal."""
    from imageio_ffmpeg import get_ffmpeg_exe

    command = [get_ffmpeg_exe(), "-i", path, "-c", "copy", "-f", "framecrc", "-"]
    with _children_ignore_stop_signals():
        listing = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).stdout
    return sum(not line.startswith(b"#") for line in listing.splitlines())


@contextlib.contextmanager
def _children_ignore_stop_signals() -> Iterator[None]:
    """An FFmpeg started in this block runs to the end of its input, whoever signals it."""
    # imageio's own guard misses Slurm's signals, and runs Python in a fork of a threaded process.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        with with_variables({"IMAGEIO_FFMPEG_NO_PREVENT_SIGINT": "1"}):
            yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
