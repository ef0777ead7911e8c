"""Writing episodes as a Minari data set that stays readable wherever the writing stops.

Minari's own writer changes one HDF5 file in place. A killed process leaves that file half written,
and a full disk crashes HDF5. So here HDF5 writes only to memory. Finished episodes go to disk in
files that never change again, and Minari's main file holds links to those files.
"""

import io
import itertools
import json
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import gymnasium
import h5py
import minari
import numpy as np
from minari.dataset.minari_dataset import DATASET_ID_RE
from minari.namespace import NAMESPACE_METADATA_FILENAME
from minari.serialization import serialize_space
from minari.storage import get_dataset_path

from agent.errors import BadInput
from agent.playing.step_by_step import Moment
from agent.storage.atomic import check_output, write_atomically
from envs.dataset_env import DatasetEnv

_FRAMES_AT_ONCE = 32
# Each save rewrites the index of all episodes, so wait until this share of the episodes is unsaved.
_UNSTORED_SHARE = 0.01


def check_new(name: str) -> None:
    *folders, own = name.split("/")
    versioned = re.compile(r".+-v(0|[1-9][0-9]*)")
    if not (DATASET_ID_RE.fullmatch(name) and versioned.fullmatch(own) and all(folders)):
        raise BadInput(f"{name[:60]!r} is no Minari id: write one such as pong/agent-v0.")
    for folder in folders:
        if folder.lower() == "data" or versioned.fullmatch(folder):
            raise BadInput(
                f"Minari could not list {name[:60]!r}, since it takes a folder named {folder[:60]} "
                "for a data set or for its files. Write an id such as pong/agent-v0."
            )
    if os.path.lexists(path := get_dataset_path(name)):
        raise BadInput(f"the data set {name} is already in {path}: give another --dataset.")
    check_output(path)


class DatasetWriter:
    """Collects episodes into a data set, whose folder appears when the first one is stored."""

    def __init__(self, name: str, env: DatasetEnv, metadata: Mapping[str, Any]) -> None:
        assert env.spec
        self._name, self._env, self.path = name, env, get_dataset_path(name)
        self._metadata = {
            "dataset_id": name,
            "minari_version": minari.__version__,
            "data_format": "hdf5",
            "jpeg_encoding": False,
            "observation_space": serialize_space(env.observation_space),
            "action_space": serialize_space(env.action_space),
            "env_spec": env.spec.to_json(),
            **metadata,
        }
        self.scores, self.steps, self.stored_episodes = list[float](), 0, 0
        self._links, self._unstored = io.BytesIO(), io.BytesIO()

    def add_episode(self, moments: Iterator[Moment], seed: int) -> bool:
        """Add an episode. If play stopped midway, store it as truncated and return False."""
        history: list[tuple[Any, ...]] = []

        def frames() -> Iterator[np.ndarray]:
            for moment in moments:
                history.append(moment[1:])  # all but the observation, which is large
                yield self._env.frame(moment.observation)

        with h5py.File(self._unstored, "a") as file:
            episode = file.create_group(f"episode_{len(self.scores)}")
            _write_frames(episode, self._env.observation_space, frames())
            if (steps := len(history) - 1) < 1:
                del file[episode.name]
                return False
            first, scores, actions, terminated, ended = zip(*history, strict=True)
            episode["actions"], episode["rewards"] = np.array(actions[1:]), np.diff(scores)
            episode["terminations"] = np.array(terminated[1:])
            episode["truncations"] = np.array([False] * (steps - 1) + [not terminated[-1]])
            episode["infos/first"] = np.array(first)
            episode.attrs.update(id=len(self.scores), seed=seed, total_steps=steps)
        self.scores.append(scores[-1])
        self.steps += steps
        if len(self.scores) - self.stored_episodes >= _UNSTORED_SHARE * len(self.scores):
            self.store()
        return bool(ended[-1])

    def store(self) -> None:
        """Write to disk the episodes that are still only in memory."""
        if self.stored_episodes == len(self.scores):
            return
        if self.stored_episodes:
            self._write_files(self.path / "data")
        else:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            # Minari ignores a hidden folder, so the data set appears all at once when renamed.
            with tempfile.TemporaryDirectory(prefix=".", dir=self.path.parent) as hidden:
                (draft := Path(hidden, "draft/data")).mkdir(parents=True)
                self._write_files(draft)
                self._declare_namespaces()
                check_new(self._name)  # another process could have used this name meanwhile
                draft.parent.rename(self.path)
        self.stored_episodes, self._unstored = len(self.scores), io.BytesIO()

    def _write_files(self, folder: Path) -> None:
        """Write the new episodes first, so that main_data.hdf5 never links to a missing file."""
        episodes = folder / f"episodes_from_{self.stored_episodes}.hdf5"
        write_atomically(episodes, self._unstored.getbuffer())
        with h5py.File(self._links, "a", track_order=True) as file:
            for number in range(len(file), len(self.scores)):
                file[f"episode_{number}"] = h5py.ExternalLink(episodes.name, f"episode_{number}")
        write_atomically(folder / "main_data.hdf5", self._links.getvalue())
        totals = {
            "total_episodes": len(self.scores),
            "total_steps": self.steps,
            "dataset_size": round(sum(each.stat().st_size for each in folder.iterdir()) / 1e6, 1),
        }
        write_atomically(folder / "metadata.json", json.dumps(self._metadata | totals).encode())

    def _declare_namespaces(self) -> None:
        for folder in self.path.parents[: self._name.count("/")]:
            if not (folder / NAMESPACE_METADATA_FILENAME).exists():
                write_atomically(folder / NAMESPACE_METADATA_FILENAME, b"{}")


def _write_frames(episode: Any, space: gymnasium.Space[Any], frames: Iterator[np.ndarray]) -> None:
    """Compress frames losslessly as they arrive, so that a long episode fits in memory."""
    shape = space.shape or ()
    stored = episode.create_dataset(
        "observations",
        (0, *shape),
        space.dtype,
        maxshape=(None, *shape),
        chunks=(_FRAMES_AT_ONCE, *shape),
        compression="gzip",
    )
    while chunk := list(itertools.islice(frames, _FRAMES_AT_ONCE)):
        stored.resize(len(stored) + len(chunk), axis=0)
        stored[-len(chunk) :] = np.stack(chunk)
