"""Nested dictionaries of arrays and JSON values, stored as a checksummed safetensors file."""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import safetensors
import safetensors.numpy

from agent.errors import BadInput, NotFinite, RunFailure
from agent.interfaces import State
from agent.storage.atomic import write_atomically

FORMAT = "atari-agent"
FORMAT_VERSION = 2
MAX_HEADER_BYTES = 1 << 22
MAX_FILE_BYTES = 1 << 32
_UNSIGNED = "0" * 64  # takes the place of the checksum while the checksum is computed
_SEPARATOR = "."


class UnreadableCheckpoint(BadInput):
    """The file is missing, damaged or not in our format. Resuming then tries an older one."""


def write_tree(path: Path, tree: State) -> None:
    arrays: dict[str, np.ndarray] = {}
    values = _take_arrays(tree, "", arrays)
    for name, array in arrays.items():
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            raise NotFinite(f"{name} is not finite")
    metadata = {"format": FORMAT, "format_version": str(FORMAT_VERSION), "sha256": _UNSIGNED}
    data = safetensors.numpy.save(arrays, metadata | {"values": json.dumps(values)})
    if int.from_bytes(data[:8], "little") > MAX_HEADER_BYTES:  # too large for `read_tree`
        raise RunFailure(
            f"{path} would hold over 4 MB of single values, the limit: keep long lists as arrays."
        )
    start = data.index(_checksum_entry(_UNSIGNED))
    entry, view = _checksum_entry(hashlib.sha256(data).hexdigest()), memoryview(data)
    write_atomically(path, view[:start], entry, view[start + len(entry) :])


def check_storable(tree: State) -> None:
    """Raises an error unless the tree holds only JSON values and arrays of finite numbers."""
    arrays: dict[str, np.ndarray] = {}
    json.dumps(_take_arrays(tree, "", arrays))
    for name, array in arrays.items():
        if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
            raise ValueError(f"the array {name} must hold finite numbers")


def read_tree(path: Path) -> tuple[State, int]:
    """The file's nested dictionaries and its format version, once its checksum is verified."""
    with _reading(path) as file:
        metadata = _read_metadata(file, path)
        _verify(file, path, str(metadata["sha256"]))
        file.seek(0)
        tree = json.loads(metadata["values"])
        for name, array in safetensors.numpy.load(file.read()).items():
            *branches, leaf = name.split(_SEPARATOR)
            node = tree
            for branch in branches:
                node = node[branch]
            node[leaf] = array
        return tree, int(metadata["format_version"])


def read_values(path: Path) -> State:
    """The file's nested dictionaries without their arrays. The checksum is not verified."""
    with _reading(path) as file:
        return json.loads(_read_metadata(file, path)["values"])


def read_part(path: Path, part: str) -> State:
    """Read a file that holds one part of a learner's state, such as a learned objective."""
    state = read_tree(path)[0].get(part)
    if not isinstance(state, dict) or not state:
        raise BadInput(f"{path} holds no {part}: write one with --save_{part}.")
    return state


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[IO[bytes]]:
    try:
        if path.exists() and not path.is_file():
            raise UnreadableCheckpoint(f"{path} is not a checkpoint file.")
        with path.open("rb") as file:
            yield file
    except FileNotFoundError:
        raise UnreadableCheckpoint(f"{path} is missing.") from None
    except OSError as error:  # a read error can be temporary, so do not call the file damaged
        raise BadInput(f"cannot read {path}: {error.strerror}.") from None
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError, RecursionError):
        raise UnreadableCheckpoint(
            f"{path} is damaged: its header does not fit its data."
        ) from None


def _read_metadata(file: IO[bytes], path: Path) -> dict[str, Any]:
    size, length = os.fstat(file.fileno()).st_size, int.from_bytes(file.read(8), "little")
    if not 0 < length <= min(MAX_HEADER_BYTES, size - 8):
        raise UnreadableCheckpoint(f"{path} is not a checkpoint, or is cut short.")
    header = json.loads(file.read(length))
    metadata = header.get("__metadata__") if isinstance(header, dict) else None
    if not isinstance(metadata, dict) or metadata.get("format") != FORMAT:
        raise UnreadableCheckpoint(f"{path} is not an atari-agent checkpoint.")
    if (version := int(str(metadata["format_version"]))) > FORMAT_VERSION:
        raise BadInput(
            f"{path} needs a release that reads checkpoint format version {version}; "
            f"this one reads up to version {FORMAT_VERSION}. Upgrade atari-agent."
        )
    if size > MAX_FILE_BYTES:
        raise UnreadableCheckpoint(f"{path} is larger than 4 GiB, the limit for a checkpoint.")
    return metadata


def _verify(file: IO[bytes], path: Path, checksum: str) -> None:
    """Raise an error unless `file`, positioned just after its header, matches `checksum`."""
    header_size = file.tell()
    file.seek(0)
    header = file.read(header_size)
    unsigned = header.replace(_checksum_entry(checksum), _checksum_entry(_UNSIGNED), 1)
    digest = hashlib.sha256(unsigned)
    while block := file.read(1 << 20):
        digest.update(block)
    if digest.hexdigest() != checksum:
        raise UnreadableCheckpoint(f"{path} is damaged or truncated: its checksum is wrong.")


def _checksum_entry(checksum: str) -> bytes:
    return f'"sha256":"{checksum}"'.encode()


def _take_arrays(tree: State, prefix: str, arrays: dict[str, np.ndarray]) -> State:
    """Move the arrays of `tree` into `arrays`, and return what is left."""
    rest = {}
    for key, value in tree.items():
        arrays_before = len(arrays)
        if isinstance(value, dict):
            rest[key] = _take_arrays(value, prefix + key + _SEPARATOR, arrays)
        elif isinstance(value, np.ndarray | np.generic):
            arrays[prefix + key] = np.asarray(value, order="C")
        else:
            rest[key] = value
        if len(arrays) > arrays_before and _SEPARATOR in key:
            raise ValueError(f"the key {key!r} has a dot in it, so it cannot lead to an array")
    return rest
