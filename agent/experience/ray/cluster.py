"""Checking a Ray cluster and connecting to it. This is the only module that imports Ray."""

import contextlib
import functools
import hashlib
import importlib.util
import json
import logging
import os
import queue
import secrets
import signal
import socket
import threading
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

from agent.errors import BadInput
from agent.processes import STOP_SIGNALS, set_variables, with_variables

LOCAL = "local"
PROBE_SECONDS, CONNECT_SECONDS, START_SECONDS = 10, 60, 120
_PROXIES = "ATARI_AGENT_PROXIES"
_TOKEN = secrets.token_hex(32)  # one per process: Ray keeps using the first token it is given
_ROOT = Path(__file__).parents[3]
_LIBRARIES = ("ale-py", "gymnasium", "numpy", "tensorflow")


def private_cluster_variables() -> dict[str, str]:
    """Environment variables for a local Ray that no other machine or user can reach."""
    return {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name: listen on loopback alone
        "RAY_USAGE_STATS_ENABLED": "0",
        # Even so, Ray would tell its makers that statistics are off, and query metadata services to
        # learn which cloud it is on. An invalid URL and an invalid proxy prevent both requests.
        "RAY_USAGE_STATS_REPORT_URL": "off:",
        "http_proxy": "off://",
        "no_proxy": "127.0.0.1,localhost",
        "RAY_worker_niceness": "0",  # at Ray's default of 15, busy processes starve the actors
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or _TOKEN,
        _PROXIES: json.dumps({name: os.environ.get(name) for name in ("http_proxy", "no_proxy")}),
    }


def restore_proxies() -> None:
    """In a Ray actor, undo our invalid `http_proxy`, so that the user's code can use HTTP."""
    set_variables(json.loads(os.environ.get(_PROXIES, "{}")))


def check_cluster(address: str) -> None:
    """Refuse the mistakes that can be found without waiting for Ray to start."""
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
def installed_versions() -> dict[str, str]:
    """A checksum of our code, and our libraries' versions. Every Ray node must have the same."""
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
        return "under another name"  # tensorflow, say, can be installed as tensorflow-cpu


def check_versions(theirs: dict[str, str], ours: dict[str, str]) -> None:
    for name, version in ours.items():
        if theirs.get(name) != version:
            raise BadInput(
                f"a Ray node has {name} {theirs.get(name)}, and the training process {version}. "
                "Install the same on every node."
            )


@contextlib.contextmanager
def connection(address: str, cpus: int) -> Iterator[Any]:
    """Connect, and yield the module `ray`. Environment variables are set only while Ray starts."""
    variables = private_cluster_variables() if address == LOCAL else {}
    # By default, Ray's C++ code prints every retry.
    variables["RAY_BACKEND_LOG_LEVEL"] = os.environ.get("RAY_BACKEND_LOG_LEVEL", "fatal")
    with contextlib.ExitStack() as connected:
        with with_variables(variables):
            import ray

            connected.enter_context(_joined(ray, address, cpus))
        yield ray


@contextlib.contextmanager
def _joined(ray: Any, address: str, cpus: int) -> Iterator[None]:
    """Connect on another thread, so that we can give up: `ray.init` can retry for minutes."""
    options: dict[str, Any] = {"logging_level": logging.CRITICAL, "log_to_driver": False}
    if address == LOCAL:
        options |= {"num_cpus": cpus, "include_dashboard": False, "_node_ip_address": "127.0.0.1"}
    outcome: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()
    finished = threading.Event()

    def hold() -> None:
        # Ray's processes inherit the blocked signals, so they survive Ctrl-C while the run saves.
        signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        try:
            ray.init(address, **options)
        except BaseException as error:
            outcome.put(error)
            return
        outcome.put(None)
        finished.wait()  # Linux ties the life of Ray's processes to the thread that started them
        ray.shutdown()

    thread = threading.Thread(target=hold, name="ray", daemon=True)
    thread.start()
    try:
        problem = outcome.get(timeout=CONNECT_SECONDS)
    except queue.Empty:
        problem = TimeoutError(f"no answer in {CONNECT_SECONDS} s")
    for number in STOP_SIGNALS:  # Ray replaced Python's signal handlers, so reinstall them
        signal.signal(number, signal.getsignal(number))
    if problem:
        finished.set()
        raise BadInput(f"cannot join Ray at {address}: {' '.join(str(problem).split())[:300]}")
    try:
        yield
    finally:
        finished.set()
        thread.join(CONNECT_SECONDS)


def last_line(error: BaseException) -> str:
    """Ray's errors are long, and their last line gives the cause."""
    return str(error).strip().splitlines()[-1][:200]
