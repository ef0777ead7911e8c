import dataclasses
import shutil

import pytest

from agent.cli.studies import FLAGS, open_runner, parse_study
from agent.config import resolve
from agent.errors import BadInput
from agent.study import jobs as job_queue
from agent.study.plan import plan_study
from envs.scores import game_sets, reference_scores
from tests.helpers import ROOT
from tests.storage.test_fixtures import BEST
from tests.study.studies import TINY_LINE, names, plan, tiny_run


@pytest.fixture(scope="module")
def earlier_sweep(tmp_path_factory):
    """As the first release named it."""
    folder = tmp_path_factory.mktemp("earlier")
    tiny_run(folder / "CartPole-v1-ars-0", lr=0.05)
    return folder


def test_the_plan_is_every_game_seed_and_method(tmp_path):
    line = "--env 'pong, CartPole-v1' --seed 0-1,7 --alg a2c --preset fast --stop_after 50"
    jobs, labels, _ = plan(line, tmp_path)
    assert len(jobs) == 12
    assert [job.name for job in jobs[:4]] == [
        *("Pong-a2c-0", "Pong-fast-0", "CartPole-v1-a2c-0", "CartPole-v1-fast-0")
    ]
    assert jobs[-1].flags == {"env": "CartPole-v1", "preset": "fast", "seed": 7, "stop_after": 50}
    assert labels == {}


def test_runs_are_named_by_what_varies(tmp_path):
    line = "--env CartPole-v1 --nsteps 5,20 --lr 1e-5,7e-4 --gamma 0.9"
    jobs, labels, _ = plan(f"{line} --standardize_advantages true,false", tmp_path)
    assert len(jobs) == 8
    assert jobs[1].name == "CartPole-v1-a2c-lr=1e-05-nsteps=5-standardize_advantages=false-0"
    assert labels[jobs[1].directory] == "a2c lr=1e-05 nsteps=5 standardize_advantages=false"
    assert (jobs[1].config.lr, jobs[1].config.nsteps, jobs[1].config.gamma) == (1e-5, 5, 0.9)


def test_a_setting_goes_to_the_methods_and_games_that_use_it(tmp_path):
    line = "--env Pong,CartPole-v1 --alg a2c,ppo --cliprange 0.1,0.2 --frame_size 42"
    jobs = plan(line, tmp_path).jobs
    assert [job.name for job in jobs[:3]] == [
        *("Pong-a2c-0", "Pong-ppo-cliprange=0.1-0", "Pong-ppo-cliprange=0.2-0")
    ]
    assert ["frame_size" in job.flags for job in jobs] == [True] * 3 + [False] * 3
    assert names("--env Pong --ram true,false --frame_stack 1,4", tmp_path) == [
        "Pong-a2c-ram=true-0",
        "Pong-a2c-frame_stack=1-ram=false-0",
        "Pong-a2c-frame_stack=4-ram=false-0",
    ]


def test_a_setting_that_depends_on_another_goes_where_that_allows(tmp_path):
    line = "--env CartPole-v1 --optimizer rmsprop,kfac --kfac_clip 0.1,0.2 --alpha 0.9"
    assert [(job.label, "alpha" in job.flags) for job in plan(line, tmp_path).jobs] == [
        ("a2c optimizer=rmsprop", True),
        ("a2c kfac_clip=0.1 optimizer=kfac", False),
        ("a2c kfac_clip=0.2 optimizer=kfac", False),
    ]


def test_a_plugins_own_setting_takes_a_list(tmp_path):
    line = "--env CartPole-v1 --alg a2c,examples.reinforce:Reinforce --baseline_decay 0.5,0.8"
    assert names(line, tmp_path) == [
        "CartPole-v1-a2c-0",
        "CartPole-v1-examples.reinforce_Reinforce-baseline_decay=0.5-0",
        "CartPole-v1-examples.reinforce_Reinforce-baseline_decay=0.8-0",
    ]


def test_the_sets_of_games():
    sets = game_sets()
    assert {name: len(set(games)) for name, games in sets.items()} == {
        **{"atari5": 5, "atari10": 10, "atari100k": 26, "atari57": 57}
    }
    assert all(game in reference_scores() for games in sets.values() for game in games)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--seed 0,5-3", "5-3 is a reversed range: write 3-5"),
        ("--seed ,", "lists nothing"),
        ("--lr 1e-4,0.0001", "has CartPole-v1-a2c-lr=0.0001-0 twice"),
        ("--lr 0,001", "ambiguous"),
        ("--lr 0,25", "ambiguous"),
        ("--lr 2,5e-4", "ambiguous"),
        ("--num_timesteps 1,000,000", "ambiguous"),
        ("--gamma 0.9,2", "out of range"),
        ("--alg a2c,acktr --cliprange 0.2", "cliprange is a setting of ppo, not of a2c"),
        ("--sticky 0,0.25", "sticky applies to Atari games"),
        ("--alg ppo --nminibatches 4,7", "must divide"),
        ("--seed 0-999 --nsteps 1,2,3,4 --lr 1,2,3", "limited to 10,000 runs"),
        ("--stop_after 5,6", "expected a number"),
        ("--view", "view is for single runs"),
    ],
)
def test_bad_lists_are_refused(line, message, tmp_path):
    with pytest.raises(BadInput, match=message):
        plan(f"--env CartPole-v1 {line}", tmp_path)


@pytest.mark.parametrize("seeds", ["0,1", "1"])
def test_a_folder_whose_runs_have_another_setting_is_refused(seeds, earlier_sweep):
    with pytest.raises(
        BadInput, match=r"ars-0 holds a run whose lr is 0.05, not 0.1\.\nTo compare"
    ):
        plan(f"{TINY_LINE} --lr 0.1 --seed {seeds}", earlier_sweep)


def test_a_new_point_of_a_grid_may_not_differ_in_what_its_name_does_not_say(earlier_sweep):
    with pytest.raises(BadInput, match=r"lr is 0.05, not 0.1"):
        plan(f"{TINY_LINE} --lr 0.1 --noise_std 0.1,0.2", earlier_sweep)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--noise_std 0.1,0.2", "lr is 0.05, not 0.02"),
        ("--env Acrobot-v1 --lr 0.1", "lr is 0.05, not 0.1"),
        ("--env Acrobot-v1 --lr 0.05 --load_path {}", "fine_tuned is False, not True"),
    ],
)
def test_nor_in_what_was_given_only_then_or_on_another_game(flags, message, earlier_sweep):
    with pytest.raises(BadInput, match=message):
        plan(f"{TINY_LINE} {flags.format(earlier_sweep / 'CartPole-v1-ars-0')}", earlier_sweep)
    assert names(f"{TINY_LINE} --env Acrobot-v1 --lr 0.05", earlier_sweep) == ["Acrobot-v1-ars-0"]


def test_a_job_of_an_array_plans_its_own_run_alone(tmp_path):
    study = parse_study("sweep", "", FLAGS, [*TINY_LINE.split(), "--lr=1,2,3", "--seed=4,5"]).study
    alone = [job.name for index in range(6) for job in plan_study(study, tmp_path, index).jobs]
    assert alone == [job.name for job in plan_study(study, tmp_path).jobs]


def test_runs_side_by_side_take_a_gpu_only_if_given_and_then_one_each(tmp_path, monkeypatch):
    started = []

    class Process(job_queue.CommandProcess):
        def __init__(self, gpu):
            self.gpu, self.channel = gpu, None

        def start(self, command, flags, output):
            started.append((self.gpu, flags["device"]))

        def result(self):
            return None

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5,6")
    monkeypatch.setattr(job_queue, "CommandProcess", Process)
    monkeypatch.setattr(job_queue, "wait", lambda *_: None)
    for flags in ("--seed 0,1", "--seed 0-7 --device gpu"):
        jobs = plan(f"--env CartPole-v1 {flags}", tmp_path).jobs
        runner = open_runner(jobs, {} if "gpu" in flags else {"jobs": 2})
        runner.waiting.extend(jobs)
        runner.poll()
    assert started == [(None, "cpu")] * 2 + [(gpu, "gpu") for gpu in "356"]


def test_a_value_that_becomes_a_list_keeps_its_run(earlier_sweep):
    jobs, labels, _ = plan(f"{TINY_LINE} --lr 0.05,0.1 --seed 0,1", earlier_sweep)
    assert {job.name: labels[job.directory] for job in jobs} == {
        "CartPole-v1-ars-0": "ars lr=0.05",
        "CartPole-v1-ars-lr=0.1-0": "ars lr=0.1",
        "CartPole-v1-ars-lr=0.05-1": "ars lr=0.05",
        "CartPole-v1-ars-lr=0.1-1": "ars lr=0.1",
    }


def test_a_list_that_becomes_one_value_keeps_its_names(earlier_sweep, tmp_path):
    shutil.copytree(earlier_sweep / "CartPole-v1-ars-0", tmp_path / "CartPole-v1-ars-lr=0.05-0")
    assert names(f"{TINY_LINE} --lr 0.05", tmp_path) == ["CartPole-v1-ars-lr=0.05-0"]
    assert names(f"{TINY_LINE} --lr 0.3", tmp_path) == ["CartPole-v1-ars-lr=0.3-0"]


def test_new_seeds_take_the_settings_that_their_methods_runs_keep(
    earlier_sweep, tmp_path, monkeypatch
):
    shutil.copytree(earlier_sweep, tmp_path, dirs_exist_ok=True)
    published = resolve.read_preset
    monkeypatch.setattr(resolve, "read_preset", lambda name: published(name) | {"noise_std": 0.5})
    jobs, _, notes = plan(f"{TINY_LINE} --lr 0.05 --seed 1", tmp_path)
    assert jobs[0].flags["noise_std"] == jobs[0].config.noise_std == 0.03
    assert notes == ["ars keeps the settings of its runs here: noise_std = 0.03."]

    tiny_run(jobs[0].directory, **jobs[0].flags)
    jobs = plan(f"{TINY_LINE} --lr 0.05 --seed 0-2", tmp_path).jobs
    assert [job.config.noise_std for job in jobs] == [0.03] * 3


def test_new_games_take_the_old_values_of_changed_defaults_and_resume(
    earlier_sweep, tmp_path, monkeypatch
):
    shutil.copytree(earlier_sweep, tmp_path, dirs_exist_ok=True)
    published, changes = resolve.read_preset, {"noise_std": 0.5, "frame_size": 30}
    monkeypatch.setattr(resolve, "read_preset", lambda name: published(name) | changes)
    line = f"{TINY_LINE} --lr 0.05 --env MountainCar-v0,Pong"
    car, pong = plan(line, tmp_path).jobs
    assert (car.flags["noise_std"], pong.flags["noise_std"]) == (0.03, 0.03)
    assert pong.flags.keys() == car.flags.keys()  # defaults that depend on the game are not copied

    tiny_run(car.directory, **car.flags)
    assert [job.config.noise_std for job in plan(line, tmp_path).jobs] == [0.03, 0.03]


def test_a_sweep_of_release_0_3_keeps_its_preset_and_its_labels(tmp_path, monkeypatch):
    run = tmp_path / "MsPacman-best-q_lambda=true-0"
    shutil.copytree(ROOT / "tests/fixtures/run_v3_best", run)
    published, changes = resolve.read_preset, {"play_while_learning": True, "num_groups": 1}
    monkeypatch.setattr(resolve, "read_preset", lambda name: published(name) | changes)
    line = " ".join(f"--{name} {value}" for name, value in BEST.items())
    jobs, labels, _ = plan(f"{line} --env MsPacman,Qbert --q_lambda true", tmp_path)
    assert [(job.config.overlaps, job.config.num_groups) for job in jobs] == [(False, 2)] * 2
    assert (jobs[0].directory, set(labels.values())) == (run, {"best q_lambda=true"})


def test_fewer_runs_go_at_a_time_when_memory_is_short(tmp_path, monkeypatch, capsys):
    (job,) = plan("--env CartPole-v1", tmp_path).jobs
    jobs = [dataclasses.replace(job) for _ in range(8)]
    monkeypatch.setattr(job_queue, "usable_memory", lambda: int(3.5 * job.memory))
    assert job_queue.local_capacity(jobs, 3) == 3
    assert not capsys.readouterr().err
    assert job_queue.local_capacity(jobs, 8) == 3
    assert "so they go 3 at a time" in capsys.readouterr().err
