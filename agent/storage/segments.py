"""Segments: large parts of a learner's state, such as replay, in files beside the checkpoints.

Each segment is written once, and is shared by all the checkpoints that need it.
"""

import re
from pathlib import Path

from agent.interfaces import Segments, State
from agent.storage.container import read_tree, write_tree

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
            write_tree(_path(folder, number), read(number))
    return algorithm | {_KEY: [numbers.start, numbers.stop]}


def attach_segments(folder: Path, algorithm: State) -> State:
    """The reverse of `store_segments`. A segment is read only when the learner asks for it."""
    if _KEY not in algorithm:
        return algorithm
    segments = Segments(range(*algorithm[_KEY]), lambda n: read_tree(_path(folder, n))[0])
    return algorithm | {_KEY: segments}


def verify_segments(folder: Path, numbers: range) -> None:
    for number in numbers:
        read_tree(_path(folder, number))
