"""A tree of arrays and JSON values as one checksummed safetensors file (docs/formats.md)."""

import hashlib
import json
import os
from pathlib import Path
from typing import IO, Any

import numpy as np
import safetensors
import safetensors.numpy

from agent.errors import BadInput, NotFinite, RunFailure
from agent.interfaces import State
from agent.storage.atomic import write_atomically

FORMAT = "atari-agent"
FORMAT_VERSION = 1
MAX_HEADER_BYTES = 1 << 22
MAX_FILE_BYTES = 1 << 32
_UNSIGNED = "0" * 64  # stands in for the checksum while that is computed
_SEPARATOR = "."


class UnreadableCheckpoint(BadInput):
    """Damaged, cut short or not ours; a run may fall back on an earlier one."""


def write_tree(path: Path, tree: State) -> None:
    arrays: dict[str, np.ndarray] = {}
    values = _take_arrays(tree, "", arrays)
    for name, array in arrays.items():
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            raise NotFinite(f"{name} is not finite")
    metadata = {"format": FORMAT, "format_version": str(FORMAT_VERSION), "sha256": _UNSIGNED}
    data = safetensors.numpy.save(arrays, metadata | {"values": json.dumps(values)})
    if int.from_bytes(data[:8], "little") > MAX_HEADER_BYTES:  # or it could never be read
        raise RunFailure(
            f"{path} would hold over 4 MB of single values, the limit: keep long lists as arrays."
        )
    start = data.index(_checksum_entry(_UNSIGNED))
    entry, view = _checksum_entry(hashlib.sha256(data).hexdigest()), memoryview(data)
    write_atomically(path, view[:start], entry, view[start + len(entry) :])


def check_storable(tree: State) -> None:
    """Raises what `write_tree` would for a tree that is not JSON values and finite arrays."""
    arrays: dict[str, np.ndarray] = {}
    json.dumps(_take_arrays(tree, "", arrays))
    for name, array in arrays.items():
        if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
            raise ValueError(f"the array {name} must hold finite numbers")
        if not _has_path(tree, name):
            raise ValueError(f"a key on the way to the array {name} has a dot in it")


def _has_path(tree: State, name: str) -> bool:
    branch, _, rest = name.partition(_SEPARATOR)
    return branch in tree and (not rest or _has_path(tree[branch], rest))


def read_tree(path: Path) -> tuple[State, int]:
    """The tree and its format version. Nothing large is held until the file has been verified."""
    try:
        if path.exists() and not path.is_file():
            raise UnreadableCheckpoint(f"{path} is not a checkpoint file.")
        with path.open("rb") as file:
            metadata, version = _verify(file, path)
            file.seek(0)
            arrays = safetensors.numpy.load(file.read())
        tree = json.loads(metadata["values"])
        for name, array in arrays.items():
            *branches, leaf = name.split(_SEPARATOR)
            node = tree
            for branch in branches:
                node = node[branch]
            node[leaf] = array
    except FileNotFoundError:
        raise UnreadableCheckpoint(f"{path} is missing.") from None
    except OSError as error:  # it may pass, so it is no reason to give a good checkpoint up
        raise BadInput(f"cannot read {path}: {error.strerror}.") from None
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError, RecursionError):
        raise UnreadableCheckpoint(
            f"{path} is damaged: its header does not fit its data."
        ) from None
    return tree, version


def read_part(path: Path, part: str) -> State:
    """From a file that holds one part of a learner's state, such as its objective."""
    state = read_tree(path)[0].get(part)
    if not isinstance(state, dict) or not state:
        raise BadInput(f"{path} holds no {part}: write one with --save_{part}.")
    return state


def _verify(file: IO[bytes], path: Path) -> tuple[dict[str, Any], int]:
    size = os.fstat(file.fileno()).st_size
    prefix = file.read(8)
    length = int.from_bytes(prefix, "little")
    if not 0 < length <= min(MAX_HEADER_BYTES, size - 8):
        raise UnreadableCheckpoint(f"{path} is not a checkpoint, or is cut short.")
    header = file.read(length)
    parsed = json.loads(header)
    metadata = parsed.get("__metadata__") if isinstance(parsed, dict) else None
    if not isinstance(metadata, dict) or metadata.get("format") != FORMAT:
        raise UnreadableCheckpoint(f"{path} is not an atari-agent checkpoint.")
    version = int(str(metadata["format_version"]))
    if version > FORMAT_VERSION:  # before the checksum, which a later format may define anew
        raise BadInput(
            f"{path} needs a release that reads checkpoint format version {version}; "
            f"this one reads up to version {FORMAT_VERSION}. Upgrade atari-agent."
        )
    if size > MAX_FILE_BYTES:
        raise UnreadableCheckpoint(f"{path} is larger than 4 GiB, the limit for a checkpoint.")
    claimed = str(metadata["sha256"])
    digest = hashlib.sha256(prefix)
    digest.update(header.replace(_checksum_entry(claimed), _checksum_entry(_UNSIGNED), 1))
    while block := file.read(1 << 20):
        digest.update(block)
    if digest.hexdigest() != claimed:
        raise UnreadableCheckpoint(f"{path} is damaged or truncated: its checksum is wrong.")
    return metadata, version


def _checksum_entry(checksum: str) -> bytes:
    return f'"sha256":"{checksum}"'.encode()


def _take_arrays(tree: State, prefix: str, arrays: dict[str, np.ndarray]) -> State:
    """Move the arrays of `tree` into `arrays`, and return what is left."""
    rest = {}
    for key, value in tree.items():
        if isinstance(value, dict):
            rest[key] = _take_arrays(value, prefix + key + _SEPARATOR, arrays)
        elif isinstance(value, np.ndarray | np.generic):
            arrays[prefix + key] = np.asarray(value, order="C")
        else:
            rest[key] = value
    return rest
