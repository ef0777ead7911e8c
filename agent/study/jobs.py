"""One run of a study, as something to be trained; and what trains many of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from agent.config.feasibility import memory_bytes
from agent.config.settings import Config
from agent.storage.checkpoint import FOLDER, list_checkpoints
from envs.protocol import Spaces

PROCESS_BYTES = 900_000_000  # Python, TensorFlow and a worker, before any setting counts


@dataclass(frozen=True, eq=False)
class Job:
    directory: Path
    flags: Mapping[str, Any]  # of `train`
    config: Config
    spaces: Spaces
    label: str  # its method and what varies, as in "acktr lr=0.1"

    @property
    def name(self) -> str:
        return self.directory.name

    @property
    def memory(self) -> int:
        """An estimate, in bytes."""
        return PROCESS_BYTES + memory_bytes(self.config, self.spaces)

    @property
    def gpus(self) -> int:
        return int(self.config.offers("device") and self.config.device == "gpu")

    def arguments(self, cores: int, alone: bool = False) -> list[str]:
        """For `train`, but for --log_path. A run that exists keeps its own threads.

        Unless it trains `alone`, it takes no GPU that it was not given.
        """
        defaults: dict[str, object] = {"workers": self.config.workers or cores}
        flags = dict(self.flags)
        if self.config.offers("device") and not (alone or self.gpus):
            flags["device"] = "cpu"
        if not list_checkpoints(self.directory / FOLDER):
            defaults["threads"] = self.config.threads or cores
        return [f"--{name}={value}" for name, value in (defaults | flags).items()]


class Outcome(NamedTuple):
    """How a job's `train` ended."""

    status: int  # its exit status; 128 + N after signal N
    error: str = ""
    peak_memory: int = 0  # in bytes, if it is known
    diverged: bool = False


class Runner(Protocol):
    """Trains the jobs that it is given, in order, as many at a time as it can."""

    @property
    def capacity(self) -> int:
        """How many can train at once."""

    @property
    def running(self) -> list[Job]: ...

    @property
    def busy(self) -> bool:
        """Whether any job is running or waiting."""

    def submit(self, job: Job) -> None: ...

    def poll(self) -> list[tuple[Job, Outcome]]:
        """Start what can start, wait a moment, and return the jobs that have ended."""

    def stop(self) -> None:
        """Drop the waiting jobs and have the running ones save; `poll` returns those."""

    def close(self) -> None: ...


def output_path(directory: Path) -> Path:
    """Of the file that holds what a run printed."""
    return directory.with_name(f"{directory.name}.log")
