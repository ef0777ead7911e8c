"""What a cluster must be like before it is used, and the actor that holds a player."""

import contextlib
import functools
import hashlib
import importlib.util
import json
import os
import secrets
import socket
from collections.abc import Callable, Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

from agent.errors import BadInput, NotFinite, WorkerFailure, error_report
from agent.processes import set_variables

LOCAL = "local"
PROBE_SECONDS, CONNECT_SECONDS, START_SECONDS = 10, 60, 120
_PROXIES = "ATARI_AGENT_PROXIES"
_TOKEN = secrets.token_hex(32)  # Ray remembers a process's first
_ROOT = Path(__file__).parents[3]
_LIBRARIES = ("ale-py", "gymnasium", "numpy", "tensorflow")


def private_cluster_variables() -> dict[str, str]:
    """The environment of a Ray that no other machine or user can reach."""
    return {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name: listen on loopback alone
        "RAY_USAGE_STATS_ENABLED": "0",
        # Even so, Ray would report that it is off, and ask the clouds' metadata services where it
        # runs. With an address and a proxy that are not valid, neither request can be made.
        "RAY_USAGE_STATS_REPORT_URL": "off:",
        "http_proxy": "off://",
        "no_proxy": "127.0.0.1,localhost",
        "RAY_worker_niceness": "0",  # at Ray's 15, any other busy process starves the actors
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or _TOKEN,
        _PROXIES: json.dumps({name: os.environ.get(name) for name in ("http_proxy", "no_proxy")}),
    }


def restore_proxies() -> None:
    """In an actor: a user's code and a tracker get the user's own."""
    set_variables(json.loads(os.environ.get(_PROXIES, "{}")))


def check_cluster(address: str) -> None:
    """The mistakes that can be found without waiting for Ray."""
    if not importlib.util.find_spec("ray"):
        raise BadInput(
            '--ray_address needs the extra `ray`: pip install ".[ray]", or pip install ray'
        )
    if address in (LOCAL, "auto"):
        return
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not port.isdecimal() or not 0 < int(port[:6]) < 65_536:
        raise BadInput(f"ray_address = {address[:60]!r}: expected local, auto or HOST:PORT.")
    try:
        socket.create_connection((host.strip("[]"), int(port)), PROBE_SECONDS).close()
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise BadInput(f"nothing answers at ray_address {address[:60]}: {reason}.") from None


@functools.cache
def build_identity() -> dict[str, str]:
    """All that must be the same on every node for results to be: our code, and its libraries."""
    digest = hashlib.sha256()
    for path in sorted(
        path for package in ("agent", "envs") for path in (_ROOT / package).rglob("*.py")
    ):
        digest.update(path.relative_to(_ROOT).as_posix().encode() + b"\0" + path.read_bytes())
    versions = {name: _version(name) for name in _LIBRARIES}
    return {"atari-agent": f"with source {digest.hexdigest()[:12]}", **versions}


def _version(library: str) -> str:
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:
        return "under another name"  # such as tensorflow-cpu


def check_identity(theirs: dict[str, str], ours: dict[str, str] | None = None) -> None:
    for name, version in (ours or build_identity()).items():
        if theirs.get(name) != version:
            raise BadInput(
                f"a Ray node has {name} {theirs.get(name)}, and the training process {version}. "
                "Install the same on every node."
            )


class PlayerActor:
    """Runs as a Ray actor."""

    def __init__(self) -> None:
        restore_proxies()
        self._steps = 0

    def identity(self) -> dict[str, str]:
        return build_identity()

    def create_player(
        self, wanted: dict[str, str], make_player: Callable[..., Any], *arguments: Any
    ) -> None:
        check_identity(build_identity(), wanted)  # a replacement may be on a node that came later
        with _reporting_errors():
            self._player = make_player(*arguments, self._count_step)

    def _count_step(self) -> None:
        self._steps += 1

    def progress(self) -> int:
        return self._steps

    def call(self, method: str, *arguments: Any) -> Any:
        with _reporting_errors():
            return getattr(self._player, method)(*arguments)


@contextlib.contextmanager
def _reporting_errors() -> Iterator[None]:
    """Only here can a user's frames be told from ours, so the traceback travels as text."""
    try:
        yield
    except NotFinite:
        raise
    except Exception as error:
        raise WorkerFailure(error_report(error)) from None
