"""docs/slurm.sh, with real signals and a stand-in for `scontrol`."""

import contextlib
import os
import signal
import subprocess
import sys

import pytest

from tests.helpers import ROOT, latest, rows, wait_for

ENDLESS = ["--alg=ars", "--env=CartPole-v1", "--directions=2", "--workers=1", "--log_interval=1"]
ENDLESS += ["--num_timesteps=1e9", "--save_seconds=86400"]


@contextlib.contextmanager
def job(folder, *arguments):
    programs = {
        "atari-agent": f'exec "{sys.executable}" -m agent "$@"',
        "scontrol": 'echo "$@" >> requests',
    }
    for name, line in programs.items():
        (folder / name).write_text(f"#!/bin/sh\n{line}\n")
        (folder / name).chmod(0o755)
    (folder / "requests").touch()
    variables = {"PATH": f"{folder}:{os.environ['PATH']}", "PYTHONPATH": str(ROOT)}
    with (folder / "output").open("w") as output:
        script = subprocess.Popen(
            [ROOT / "docs/slurm.sh", *arguments],
            cwd=folder,
            env=os.environ | variables | {"SLURM_JOB_ID": "42"},
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        yield script
    finally:
        with contextlib.suppress(ProcessLookupError):  # as Slurm does once the script has ended
            os.killpg(script.pid, signal.SIGKILL)
        script.wait()


@pytest.mark.parametrize(
    ("send", "signals", "requests"),
    [
        pytest.param(os.kill, ["SIGTERM"], "", id="preempted"),
        pytest.param(os.killpg, ["SIGTERM"], "", id="cancelled", marks=pytest.mark.slow),
        pytest.param(os.kill, ["SIGUSR1"], "requeue 42\n", id="timed", marks=pytest.mark.slow),
        pytest.param(os.kill, ["SIGTERM"] * 50, "", id="repeated", marks=pytest.mark.slow),
    ],
)
def test_a_signalled_job_saves_before_it_ends(send, signals, requests, tmp_path):
    run = tmp_path / "runs/job-42"
    with job(tmp_path, *ENDLESS) as script:
        wait_for(lambda: (run / "progress.csv").exists() and len(rows(run / "progress.csv")) > 2)
        for name in signals:
            send(script.pid, signal.Signals[name])
        assert script.wait(60) == 128 + signal.Signals[signals[0]]
    assert latest(run).agent_steps == int(rows(run / "progress.csv")[-1]["total_timesteps"])
    assert f"Stopped by {signals[0]} and saved" in (tmp_path / "output").read_text()
    assert (tmp_path / "requests").read_text() == requests


@pytest.mark.slow
@pytest.mark.parametrize(("flag", "status"), [("--stop_after=1", 0), ("--lr=fast", 2)])
def test_a_job_that_ends_by_itself_has_the_trainers_status(flag, status, tmp_path):
    with job(tmp_path, *ENDLESS, flag) as script:
        assert script.wait(60) == status
    assert (tmp_path / "requests").read_text() == ""
