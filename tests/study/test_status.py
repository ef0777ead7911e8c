import fcntl
import json
import shutil
from pathlib import Path

import pytest

from agent.cli.main import main
from agent.study.status import (
    RunStatus,
    finishing_time,
    record_failure,
    run_status,
    seconds_left,
    write_plan,
)
from tests.helpers import latest, rows, snapshot
from tests.study.studies import TINY_LINE, plan, tiny_run


@pytest.fixture(scope="module")
def paused(tmp_path_factory):
    return tiny_run(tmp_path_factory.mktemp("paused"), num_timesteps=5000, stop_after=300)


def test_every_state_of_a_sweeps_runs(paused, tmp_path, capsys):
    jobs = plan(f"{TINY_LINE} --seed 0-4", tmp_path).jobs
    write_plan(tmp_path, jobs)
    tiny_run(jobs[0].directory)
    for job in jobs[1:4]:
        shutil.copytree(paused, job.directory)
    record_failure(jobs[2].directory, "training\ndiverged.")
    before = snapshot(tmp_path)
    capsys.readouterr()
    with (jobs[3].directory / ".lock").open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert main(["status", "--json", str(tmp_path)]) == 0
        runs = json.loads(capsys.readouterr().out)
        assert main(["status", str(tmp_path)]) == 0
    assert [run["state"] for run in runs] == ["done", "stopped", "failed", "running", "waiting"]
    assert (runs[1]["steps"], runs[1]["total_steps"]) == (latest(paused).agent_steps, 5000)
    assert runs[1]["score"] == pytest.approx(float(rows(paused / "progress.csv")[-1]["eprewmean"]))
    assert (runs[4]["steps"], runs[4]["total_steps"], runs[4]["score"]) == (0, 300, None)
    text = capsys.readouterr().out
    assert "CartPole-v1-ars-2 failed: training diverged.\n" in text
    assert "5 runs: 1 running, 1 failed, 1 stopped, 1 waiting, 1 done; about 0:" in text
    assert snapshot(tmp_path) == before


def test_start_up_does_not_count_in_the_rate(paused, tmp_path):
    """Nor does the slow first update after a resume, or a row that is half written."""
    run = shutil.copytree(paused, tmp_path / "run")
    steps_and_seconds = [(80, 30), (1000, 31), (2000, 32), (3000, 60), (4000, 61)]
    lines = [f"{steps},12.5,{seconds}\n" for steps, seconds in steps_and_seconds]
    text = "".join(["total_timesteps,eprewmean,time_elapsed\n", *lines, "45"])
    (run / "progress.csv").write_text(text)
    status = run_status(run, running=True)
    assert (status.steps, status.score) == (4000, 12.5)
    assert status.rate == pytest.approx(960)
    assert status.seconds_left == pytest.approx(1000 / 960)


def test_the_time_left_of_a_resumed_sweep_counts_only_what_is_left():
    def run(state, steps, rate, label):
        return RunStatus(Path(), state, steps, 1000, label, rate=rate)

    runs = [run("done", 1000, 10, "slow")] * 50 + [run("failed", 0, None, "slow")]
    runs += [run("waiting", 0, None, "slow"), run("running", 500, 100, "quick")]
    assert seconds_left(runs, at_once=1) == 105
    assert seconds_left(runs, at_once=2) == 100
    assert seconds_left([run("running", 0, None, "new")], at_once=1) is None
    assert finishing_time([3, 1, 1, 5], at_once=2) == 7


def test_a_folder_without_runs_is_refused(tmp_path, capsys):
    assert main(["status", str(tmp_path)]) == main(["status", str(tmp_path / "none")]) == 2
    assert capsys.readouterr().err.count("error: there") == 2
