"""Train on two Ray nodes on this machine and kill one half way: the weights must not change."""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from agent.experience.ray.cluster import private_cluster_variables
from agent.storage.finding import find_checkpoint
from agent.storage.logs import steps_logged
from benchmarks.harness import ROOT, save_results, train, training

STEPS = 12_800
FLAGS = [
    "--env=ALE/Qbert-v5",
    "--preset=a2c_compact",
    f"--num_timesteps={STEPS}",
    "--log_interval=1",
]
ON_LOOPBACK = private_cluster_variables()
_START_SECONDS = 120
# Ray's own command. It lets no node join on loopback, as that makes no sense between machines.
_RAY_COMMAND = """
from ray._private import ray_constants, services
from ray.scripts import scripts
ray_constants.ENABLE_RAY_CLUSTER = True
services.get_node_ip_address = lambda address=None: "127.0.0.1"
scripts.main()
"""


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


@contextlib.contextmanager
def ray_node(
    address: str, head: bool, cpus: int = 1, home: Path | None = None
) -> Iterator[psutil.Process]:
    """`ray start`. Afterwards only its own processes are ended, as `ray stop` would end all.

    `home` is a folder of its own: its working directory, and where its temporary files go.
    """
    command = [
        sys.executable,
        "-c",
        _RAY_COMMAND,
        "start",
        "--block",
        f"--num-cpus={cpus}",
    ]
    command += ["--node-ip-address=127.0.0.1", "--object-store-memory=200000000"]
    command += ["--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"]
    with tempfile.TemporaryDirectory() as folder, open(Path(folder, "log"), "w") as log:
        command += [f"--address={address}"] * (not head)
        command += [
            *("--head", f"--port={address.partition(':')[2]}", "--include-dashboard=false"),
            f"--temp-dir={folder}",
        ] * head
        variables = os.environ | ON_LOOPBACK | {"PYTHONPATH": str(ROOT), "PYTHONUNBUFFERED": "1"}
        if home:
            home.mkdir()
            variables["TMPDIR"] = str(home)
        node = psutil.Popen(command, stdout=log, stderr=log, env=variables, cwd=home)
        try:
            deadline = time.monotonic() + _START_SECONDS
            while "Ray runtime started" not in (said := Path(log.name).read_text()):
                if node.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"Ray did not start:\n{said}")
                time.sleep(0.1)
            yield node
        finally:
            kill_tree(node)


def kill_tree(root: psutil.Process) -> None:
    with contextlib.suppress(psutil.NoSuchProcess):
        family = [root, *root.children(recursive=True)]
        for process in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        root.wait()


def actors_on(node: psutil.Process) -> list[psutil.Process]:
    actors = []
    for process in node.children(recursive=True):
        with contextlib.suppress(psutil.Error):
            actors += [process] * "".join(process.cmdline()[:1]).startswith("ray::PlayerActor")
    return actors


def train_losing_a_node(run: Path, flags: list[str], step: int) -> dict[str, int]:
    """The second of two nodes is killed once `step` is logged."""
    address = free_address()
    with (
        ray_node(address, head=True),
        ray_node(address, head=False) as second,
        training(run, [*flags, f"--ray_address={address}"], ON_LOOPBACK) as process,
    ):
        while steps_logged(run) < step and process.poll() is None:
            time.sleep(0.02)
        facts = {"actors_killed": len(actors_on(second))}
        kill_tree(second)
        facts["killed_at_step"] = steps_logged(run)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(600)
    return facts | {"status": process.returncode}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        local, on_ray = Path(folder, "local"), Path(folder, "ray")
        train(local, FLAGS)
        facts = train_losing_a_node(on_ray, FLAGS, STEPS // 2)
        weights = {
            run.name: find_checkpoint(run, print).weights_sha256() for run in (local, on_ray)
        }
    equal = weights["local"] == weights["ray"] and facts["actors_killed"] > 0
    print(facts, weights, f"the same weights after the loss of a node: {equal}", sep="\n")
    save_results("cluster", {"flags": FLAGS, **facts, "weights_sha256": weights})
    raise SystemExit(0 if equal else 1)


if __name__ == "__main__":
    main()
