"""Against real Ray, with real processes."""

import ipaddress
import os
import shutil
import signal
import socket

import psutil
import pytest

from agent.storage.logs import steps_logged
from benchmarks.cluster import ON_LOOPBACK, actors_on, free_address, ray_node, train_losing_a_node
from tests.helpers import (
    ROOT,
    command,
    command_here,
    finish,
    flags,
    outcome,
    start,
    train_here,
    wait_for,
)
from tests.training.test_resume import contract_settings

LONG = {"alg": "ars", "env": "CartPole-v1", "num_timesteps": 100_000}
CARTPOLE = {"env": "CartPole-v1", "num_env": 8, "nsteps": 32, "num_timesteps": 1700}


@pytest.fixture(scope="module")
def cluster():
    address = free_address()
    with ray_node(address, head=True, cpus=2) as node:
        yield address, node


def start_on(address, run, *more, environment=(), **settings):
    words = [*flags(log_path=run, ray_address=address, **settings), *more]
    return start("train", *words, environment=ON_LOOPBACK | dict(environment))


def assert_quiet_success(process):
    result = finish(process)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "workers"),
    [
        (contract_settings("ars") | {"max_frames": 4000}, 2),
        (contract_settings("a2c") | {"num_groups": 3}, 2),
        (CARTPOLE | {"alg": "ppo", "network": "lstm", "noptepochs": 1}, 1),
        (CARTPOLE | {"alg": "feudal", "latent_size": 8, "goal_noise": 0.5}, 1),
        (contract_settings("rainbow"), 1),
    ],
    ids=["ars", "a2c", "ppo", "feudal", "rainbow"],
)
def test_a_run_moved_to_ray_and_back_equals_the_local_one(settings, workers, cluster, tmp_path):
    train_here(tmp_path / "local", **settings)
    moved = tmp_path / "moved"
    if workers == 1:  # the others begin on Ray
        train_here(moved, stop_after=300, **settings)
    assert_quiet_success(
        start_on(cluster[0], moved, ray_workers=workers, stop_after=1400, **settings)
    )
    train_here(moved, **settings)
    assert outcome(moved) == outcome(tmp_path / "local")


@pytest.mark.slow
@pytest.mark.parametrize("harm", [signal.SIGKILL, signal.SIGSTOP])
def test_an_actor_that_dies_or_hangs_changes_nothing(harm, cluster, tmp_path):
    (address, node), run = cluster, tmp_path / "harmed"
    train_here(tmp_path / "local", **LONG)
    process = start_on(address, run, worker_timeout=8, **LONG)
    wait_for(lambda: steps_logged(run) or process.poll() is not None)
    actors_on(node)[0].send_signal(harm)
    assert steps_logged(run) < LONG["num_timesteps"]
    assert_quiet_success(process)  # a recovery from a checkpoint would warn
    assert outcome(run) == outcome(tmp_path / "local")


@pytest.mark.slow
def test_a_lost_node_changes_nothing(tmp_path):
    settings = CARTPOLE | {"num_timesteps": 10_000, "log_interval": 1}
    train_here(tmp_path / "local", **settings)
    facts = train_losing_a_node(tmp_path / "ray", flags(**settings), 900)
    assert (facts["status"], facts["actors_killed"], facts["killed_at_step"] < 10_000) == (
        0,
        1,
        True,
    )
    assert outcome(tmp_path / "ray") == outcome(tmp_path / "local")


@pytest.mark.slow
def test_local_ray_listens_on_loopback_alone_and_ends_with_the_run(tmp_path):
    process = start(
        "train",
        *flags(**LONG | {"num_timesteps": 10**9}, log_path=tmp_path, ray_address="local"),
        start_new_session=True,
    )
    wait_for(lambda: steps_logged(tmp_path) or process.poll() is not None)
    family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
    hosts = {c.laddr.ip for p in family for c in p.net_connections() if c.status == "LISTEN"}
    os.killpg(process.pid, signal.SIGTERM)
    result = finish(process)
    assert (result.returncode, result.stderr) == (143, "")
    assert "and saved at step" in result.stdout
    assert hosts
    assert all(ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback for host in hosts)
    wait_for(lambda: not [p for p in family if p.is_running() and p.status() != "zombie"], 60)


def test_a_private_ray_opens_no_connection_to_find_its_cloud(monkeypatch):
    from ray._common.usage.usage_lib import get_cloud_from_metadata_requests

    attempts = []

    def refuse(host, *_, **__):
        attempts.append(host)
        raise OSError

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setenv("no_proxy", "*")
    get_cloud_from_metadata_requests()
    assert attempts  # as it is, Ray does try
    attempts.clear()
    for name, value in ON_LOOPBACK.items():
        monkeypatch.setenv(name, value)
    assert (get_cloud_from_metadata_requests(), attempts) == ("unknown", [])


def assert_refused(result, words, run):
    assert (result.returncode, result.stderr.count("\n")) == (2, 1), result.stderr
    assert words in result.stderr
    assert not run.exists()


@pytest.mark.slow
def test_too_few_cpus(cluster, tmp_path):
    result = finish(start_on(cluster[0], tmp_path / "run", ray_workers=3, **LONG))
    assert_refused(result, "3 Ray workers need a CPU each, and the cluster has 2", tmp_path / "run")


@pytest.mark.slow
def test_another_version_on_a_node(cluster, tmp_path):
    for package in ("agent", "envs"):
        shutil.copytree(ROOT / package, tmp_path / "ours" / package)
    with open(tmp_path / "ours/envs/atari.py", "a") as file:
        file.write("# changed\n")
    words = flags(log_path=tmp_path / "run", ray_address=cluster[0], **LONG)
    environment = ON_LOOPBACK | {"PYTHONPATH": str(tmp_path / "ours"), "PYTHONSAFEPATH": "1"}
    result = command("train", *words, environment=environment, cwd=tmp_path)
    assert_refused(result, "a Ray node has atari-agent with source", tmp_path / "run")


@pytest.mark.slow
def test_a_port_that_is_not_rays(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        result = finish(start_on(f"127.0.0.1:{mute.getsockname()[1]}", tmp_path / "run", **LONG))
    assert_refused(result, "cannot join Ray", tmp_path / "run")


@pytest.mark.parametrize(
    ("address", "words"),
    [
        (free_address, "nothing answers at"),
        (lambda: "ray://127.0.0.1:1", "expected local, auto or"),
    ],
)
def test_a_bad_address(address, words, tmp_path):
    line = flags(log_path=tmp_path / "run", ray_address=address(), **LONG)
    assert_refused(command_here("train", *line), words, tmp_path / "run")


def test_a_missing_extra(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['ray'] = None")
    environment = {"PYTHONPATH": f"{tmp_path}:{ROOT}"}
    result = finish(start_on("local", tmp_path / "run", environment=environment, **LONG))
    assert_refused(result, "needs the extra `ray`", tmp_path / "run")
