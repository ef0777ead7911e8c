"""TensorBoard's event files. Its own loader would import TensorFlow, so only its schema is used."""

import array
import os
import struct
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from agent.analysis.readers.tables import column_name
from agent.analysis.readers.text import open_binary
from agent.errors import BadInput


class Events(NamedTuple):
    scalars: dict[str, np.ndarray]  # by tag: rows of step, seconds since the first event, value
    texts: dict[str, str]


def is_event_file(name: str) -> bool:
    return "tfevents" in name and not name.startswith(".")


def read_events(paths: Sequence[Path]) -> Events:
    """Where a resumed run has logged the same steps again, the later values stand."""
    points: dict[str, array.array[float]] = defaultdict(lambda: array.array("d"))
    texts, start = {}, None
    for path in sorted(paths):  # their names begin with the time
        for event in _events(path):
            start = event.wall_time if start is None else start
            for value in event.summary.value:
                if (number := _number(value)) is not None:
                    points[value.tag].extend((event.step, event.wall_time - start, number))
                elif value.tensor.string_val:
                    texts[value.tag] = value.tensor.string_val[0].decode(errors="replace")
    scalars = {}
    for tag, flat in points.items():
        rows = np.frombuffer(flat).reshape(-1, 3)
        earliest_from_here = np.minimum.accumulate(rows[::-1, 0])[::-1]
        scalars[column_name(tag)] = rows[rows[:, 0] == earliest_from_here]
    return Events(scalars, texts)


def _number(value: Any) -> float | None:
    """PyTorch writes a plain value, or with new_style a list; TensorFlow 2 writes packed bytes."""
    if value.HasField("simple_value"):
        return float(value.simple_value)
    tensor = value.tensor
    if tensor.tensor_shape.dim:
        return None
    if tensor.dtype == 1 and len(tensor.tensor_content) == 4:  # float32
        return float(struct.unpack("<f", tensor.tensor_content)[0])
    return next(iter(tensor.float_val or tensor.double_val), None)


def _events(path: Path) -> Iterator[Any]:
    """A record is a length, the data, and a checksum after each. The last may be cut short."""
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.compat.tensorflow_stub.pywrap_tensorflow import masked_crc32c

    checksums: dict[bytes, int] = {}  # slow to compute, but the lengths repeat
    with open_binary(path) as file:
        left = os.fstat(file.fileno()).st_size
        while len(head := file.read(12)) == 12 and any(head):
            length, checksum = struct.unpack("<QI", head)
            if head not in checksums:
                checksums[head] = masked_crc32c(head[:8])
            try:
                if checksum != checksums[head]:
                    raise DecodeError
                if (left := left - length - 16) < 0:
                    return
                event = Event.FromString(file.read(length + 4)[:-4])
            except DecodeError:
                raise BadInput(f"{path} is damaged, or is not a TensorBoard event file.") from None
            yield event
