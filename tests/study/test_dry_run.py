import pytest

from agent.study import dry_run
from agent.study.dry_run import Measurement, measure, peak_disk
from agent.training.budget import Pace
from tests.helpers import command_here
from tests.study.studies import TINY_LINE, plan, tiny_run

COST = Measurement(Pace(10, rate=500, filling_rate=2000), 10**9, 1000, log_size_per_step=0.5)


@pytest.fixture(autouse=True)
def _briefly(monkeypatch):
    monkeypatch.setattr(dry_run, "_MOST_SECONDS", 0.2)


def test_a_runs_time_is_its_start_up_and_its_remaining_steps_at_the_measured_rate(tmp_path):
    (job,) = plan(f"{TINY_LINE} --num_timesteps 11_000", tmp_path).jobs
    assert COST.seconds(job) == 32
    (job,) = plan("--env CartPole-v1 --alg dqn --num_timesteps 11_000", tmp_path).jobs
    assert COST.seconds(job) == 10 + 5 + 2  # its first 10,000 steps only fill the replay buffer


@pytest.mark.parametrize(
    ("flags", "steps_on_disk"),
    [
        ("", 200_000 + 3 * 30_000),
        ("--save_seconds 2", 200_000 + 3 * 1000),
        ("--save_seconds 9000", 540_000),
        ("--seed 0,1", 2 * 200_000 + 3 * 30_000),
    ],
)
def test_the_disk_holds_the_replay_of_every_checkpoint(flags, steps_on_disk, tmp_path):
    jobs = plan(f"--env Pong --preset best {flags}", tmp_path).jobs
    a_step = 42 * 42 * 3 / 10 + 11  # the estimate takes frames to shrink tenfold
    disk = peak_disk(jobs, dict.fromkeys(jobs, COST), at_once=1)
    assert disk == pytest.approx(steps_on_disk * a_step, rel=0.02)  # the rest is the best agent


def test_each_kind_of_run_is_measured_on_a_machine_as_busy_as_the_studys(tmp_path, monkeypatch):
    line = "--env Pong,Qbert --lr 0.1,0.2 --seed 0,1 --nsteps 4,8,16"
    jobs, groups = plan(line, tmp_path).jobs, []

    def train_samples(samples, _):
        groups.append([job.config.nsteps for job in samples])
        return [COST._replace(peak_memory=job.config.nsteps) for job in samples]

    monkeypatch.setattr(dry_run, "_train_samples", train_samples)
    measured = measure(jobs, 2, None)
    assert groups == [[4, 8], [16, 4]]
    assert all(measured[job].peak_memory == job.config.nsteps for job in jobs)


def test_a_dry_run_lists_what_is_left_and_writes_nothing(tmp_path):
    done = tiny_run(tmp_path / "CartPole-v1-ars-0")
    line = ["sweep", *TINY_LINE.split(), "--dry_run", "--jobs=1", "--log_path", tmp_path]
    result = command_here(*line, "--seed=0-2")
    assert (result.returncode, result.stderr, list(tmp_path.iterdir())) == (0, "", [done])
    *_, first, _, last, total = result.stdout.splitlines()
    assert first.split() == ["CartPole-v1-ars-0", "done"]
    assert last.split()[:2] == ["CartPole-v1-ars-2", "300"]
    assert total.startswith("2 runs to train, 1 at a time: about 0:0")
    assert command_here(*line).stdout == "1 run, with nothing left to train.\n"


@pytest.mark.slow
@pytest.mark.parametrize("command", ["train", "tune"])
def test_train_and_tune_have_dry_runs(command, tmp_path):
    (study := tmp_path / "study.toml").write_text("[ranges]\nlr = [0.1, 0.2]")
    line = [command, *TINY_LINE.split(), "--num_timesteps=1e9", "--log_path", tmp_path / "runs"]
    line += ["--study", study, "--jobs=1", "--trials=2"] * (command == "tune")
    result = command_here(*line, "--dry_run")
    note = "note: the times leave out the runs' evaluations.\n" * (command == "tune")
    assert (result.returncode, result.stderr, list(tmp_path.iterdir())) == (0, note, [study])
    assert "of memory and" in result.stdout


@pytest.mark.slow
def test_a_long_run_has_its_layouts_timed_unless_one_is_given(tmp_path):
    line = ["train", "--env=CartPole-v1", "--num_env=1", "--num_timesteps=1e9", "--dry_run"]
    line += ["--log_path", tmp_path / "run"]
    timed = [row for row in command_here(*line).stdout.splitlines() if row.startswith("--num_g")]
    assert len(timed) == 2
    assert all(float(row.split()[-1].replace(",", "")) > 0 for row in timed)
    assert "layout" not in command_here(*line, "--threads=1").stdout.replace(str(tmp_path), "")
    assert not list(tmp_path.iterdir())
