import pytest

from agent.study import measurement
from agent.study.dry_run import peak_disk
from agent.study.measurement import Cost, kind_of, measure
from tests.helpers import command_here
from tests.study.studies import TINY_LINE, plan, tiny_run

COST = Cost(10, 1000, 5, 500, 10**9, 1000, 300, 0.5, 100, 80)


@pytest.fixture(autouse=True)
def _briefly(monkeypatch):
    monkeypatch.setattr(measurement, "_MOST_SECONDS", 0.2)


def test_a_runs_time_is_its_start_the_measured_steps_and_the_rest_at_their_rate():
    assert COST.seconds(500) == 12.5
    assert COST.seconds(11_000) == 35
    assert COST.compiling == 3


@pytest.mark.parametrize(
    ("flags", "steps_on_disk"),
    [
        ("", 200_000 + 3 * 30_000),
        ("--save_interval 10", 200_000 + 3 * 800),
        ("--save_seconds 9000", 540_000),
        ("--seed 0,1", 2 * 200_000 + 3 * 30_000),
    ],
)
def test_the_disk_holds_the_replay_of_every_checkpoint(flags, steps_on_disk, tmp_path):
    jobs = plan(f"--env Pong --preset best {flags}", tmp_path).jobs
    a_step = 42 * 42 * 3 + 11
    disk = peak_disk(jobs, dict.fromkeys(jobs, COST), at_once=1)
    assert disk == pytest.approx(steps_on_disk * a_step, rel=0.001)


def test_each_kind_of_run_is_measured_once_and_the_rest_take_the_nearest(tmp_path, monkeypatch):
    line = "--env CartPole-v1 --alg a2c,ppo --lr 0.1,0.2 --seed 0,1 --nsteps 4,8,16"
    jobs, probed = plan(line, tmp_path).jobs, []
    assert len({kind_of(job) for job in jobs}) == 6

    def run_probes(probes, *_):
        probed.extend(probes)
        return [COST._replace(rate={"a2c": 1, "ppo": 2}[job.config.alg]) for job in probes]

    monkeypatch.setattr(measurement, "_run_probes", run_probes)
    costs, measured, kinds = measure(jobs, 2, None)
    assert (len({kind_of(job) for job in probed}), measured, kinds) == (4, 4, 6)
    assert {(job.config.alg, costs[job].rate) for job in jobs} == {("a2c", 1), ("ppo", 2)}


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
