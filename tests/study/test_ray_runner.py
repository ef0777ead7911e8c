"""Whole runs on real Ray, on loopback."""

import shutil
import signal

import pytest

from agent.study.saved import read_saved
from agent.study.status import run_status
from benchmarks.cluster import ON_LOOPBACK, free_address, ray_node
from benchmarks.sweep_cluster import sweep_losing_a_node
from tests.helpers import command, finish, outcome, snapshot, start, wait_for
from tests.study.studies import TINY, tiny_run

pytestmark = pytest.mark.slow
LONG = {"num_timesteps": 12_000, "save_seconds": 0.5, "max_frames": 30}
FLAGS = ["--callback=tests.study.slow_start:SlowStart"]
FLAGS += [f"--{name}={value}" for name, value in (TINY | LONG).items()]


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    folder = tmp_path_factory.mktemp("local")
    return [outcome(tiny_run(folder / str(seed), seed=seed, **LONG)) for seed in (0, 1)]


def test_a_lost_node_costs_time_and_nothing_else(local, tmp_path):
    facts = sweep_losing_a_node(tmp_path, [*FLAGS, "--seed=0,1"], finished_before=0)
    assert facts["status"] == 0
    assert facts["lost_at_step"]
    runs = sorted(path for path in (tmp_path / "driver/runs").iterdir() if path.is_dir())
    assert [outcome(run) for run in runs] == local
    assert not list((tmp_path / "first").glob("atari-agent-*"))


def test_the_driver_can_be_stopped_or_killed_and_started_again(local, tmp_path):
    address, run = free_address(), tmp_path / "runs/CartPole-v1-ars-0"
    (tmp_path / "mine.toml").write_text("max_frames = 30")
    line = ["sweep", *FLAGS[:-1], "--config=mine.toml", "--log_path=runs"]
    line += [f"--ray_address={address}"]
    options = {"environment": ON_LOOPBACK, "cwd": tmp_path}
    with ray_node(address, head=True, home=tmp_path / "node"):
        steps = 0
        for harm in (signal.SIGINT, signal.SIGKILL):
            driver = start(*line, **options)
            wait_for(lambda steps=steps: (saved := read_saved(run)) and saved.steps > steps)
            assert run_status(run).state == "running"
            driver.send_signal(harm)
            assert finish(driver).returncode == (130 if harm == signal.SIGINT else -9)
            assert run_status(run).state == "stopped"
            steps = read_saved(run).steps

        foreign = shutil.copytree(run, tmp_path / "runs/CartPole-v1-ars-1")
        shutil.rmtree(foreign / "checkpoints")
        before = snapshot(foreign)
        result = command(*line, "--seed=0,1", **options)
    assert outcome(run) == local[0]
    assert "Resuming from step" in run.with_name(f"{run.name}.log").read_text()
    assert "will not be overwritten" in result.stderr
    assert (result.returncode, snapshot(foreign)) == (1, before)
