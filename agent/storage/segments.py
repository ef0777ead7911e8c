"""Segments: large parts of a learner's state, such as replay, in files beside the checkpoints.

Each segment is written once, and is shared by all the checkpoints that need it. Its frames are
compressed, from format version 2 on.
"""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np
import zstandard

from agent.interfaces import Segments, State
from agent.storage.container import MAX_FILE_BYTES, read_tree, write_tree

_KEY = "segments"
_NAME = re.compile(r"segment-(\d+)\.safetensors")


def _path(folder: Path, number: int) -> Path:
    return folder / f"segment-{number:012d}.safetensors"


def stored_segments(folder: Path) -> dict[int, Path]:
    matches = (_NAME.fullmatch(path.name) for path in folder.glob("segment-*"))
    return {int(match[1]): folder / match[0] for match in matches if match}


def segments_needed(training: State | None) -> range:
    """The numbers of the segment files (such as replay buffer data) that a checkpoint needs."""
    return range(*(training or {}).get("algorithm", {}).get(_KEY, [0]))


def store_segments(folder: Path, algorithm: State) -> State:
    """Write each new segment to a file. Returns `algorithm` with segment numbers, not contents."""
    if _KEY not in algorithm:
        return algorithm
    numbers, read = algorithm[_KEY]
    for number in numbers:
        if not _path(folder, number).exists():
            packed = {name: _compressed(part) for name, part in read(number).items()}
            write_tree(_path(folder, number), packed)
    return algorithm | {_KEY: [numbers.start, numbers.stop]}


def attach_segments(folder: Path, algorithm: State) -> State:
    """The reverse of `store_segments`. A segment is read only when the learner asks for it."""
    if _KEY not in algorithm:
        return algorithm

    def read(number: int) -> State:
        packed, _ = read_tree(_path(folder, number))
        return {name: _decompressed(part) for name, part in packed.items()}

    return algorithm | {_KEY: Segments(range(*algorithm[_KEY]), read)}


def _compressed(part: Any) -> Any:
    """Compress frames [rows, environments, ...]. Any other part of a segment stays as it is."""
    if not isinstance(part, np.ndarray) or part.dtype != np.uint8 or part.ndim < 3:
        return part
    by_env = part.swapaxes(0, 1)  # puts each frame next to the one that it most resembles
    data = zstandard.compress(by_env.tobytes(), level=1)
    return {"zstd": np.frombuffer(data, np.uint8), "shape": by_env.shape}


def _decompressed(part: Any) -> Any:
    if not isinstance(part, dict) or "zstd" not in part:
        return part
    reader = zstandard.ZstdDecompressor().stream_reader(part["zstd"])
    try:
        data = reader.read(min(math.prod(part["shape"]), MAX_FILE_BYTES))
    except zstandard.ZstdError as error:
        raise ValueError(f"its frames cannot be decompressed: {error}") from None
    return np.frombuffer(data, np.uint8).reshape(part["shape"]).swapaxes(0, 1)


def verify_segments(folder: Path, numbers: range) -> None:
    for number in numbers:
        read_tree(_path(folder, number))
