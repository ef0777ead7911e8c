import json
import signal
from types import SimpleNamespace

import pytest

from agent.api import Callback
from agent.config.files import read_preset
from agent.config.learners import settings_for
from agent.config.resolve import resolve
from agent.errors import BadInput
from agent.study.grid import Study
from agent.study.tuning_problem import Problem, Range, parse_ranges
from agent.study.tuning_scores import compare, final_score, mean_score, scale_for
from agent.study.tuning_search import Search
from agent.training.starting import read_request
from tests.helpers import command_here, finish, start, wait_for
from tests.study.studies import TINY, TINY_LINE, tiny_run

LIMITS = {"lr": Range([1e-5, 1.0], "log"), "nsteps": Range([5, 20], "choice")}
SOLVED = 475  # Gymnasium's threshold for CartPole-v1
# RL Baselines3 Zoo's settings for CartPole, but for the learning rate, which is 1e-3 there.
STUDY = """env = "CartPole-v1"
alg = "ppo"
lr = 2.5e-6
num_timesteps = 60_000
num_env = 8
nsteps = 32
noptepochs = 20
nminibatches = 1
cliprange = 0.2
clip_value = false
gamma = 0.98
lam = 0.8
ent_coef = 0
num_groups = 1
threads = 1
workers = 1
eval_episodes = 3
trials = 5
fresh_seeds = 2

[ranges]
lr = { low = 1e-6, high = 1e-1, log = true }
"""


def test_ranges_are_limits_or_choices():
    tables = {"lr": {"Low": "1e-5", "high": 1, "log": True}, "nsteps": [5, 20]}
    assert parse_ranges(tables, settings_for()) == LIMITS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "with a table [ranges]"),
        ("[ranges]\nlr = { low = 1, high = 0.1 }", "1.0 to 0.1, is reversed"),
        ("[ranges]\nlr = { low = 1, high = 1 }", "is empty"),
        ("[ranges]\nlr = { low = 0, high = 1, log = true }", "must be above 0"),
        ("[ranges]\nlr = { min = 0, max = 1 }", "takes low, high"),
        ("[ranges]\nlr = [0.1]", "two or more choices"),
        ("[ranges]\ngamma = { low = 0.9, high = 2 }", "out of range"),
        ("[ranges]\nlrr = [1, 2]", "Did you mean lr?"),
        ("[ranges]\nseed = [1, 2]", "seed cannot be tuned"),
        ("[ranges]\ncliprange = [0.1, 0.2]", "cliprange is a setting of ppo"),
        ("nsteps = [5, 6]\n[ranges]\nlr = [1, 2]", "nsteps is a list"),
        ("alg = ['a2c', 'ppo']\n[ranges]\nlr = [1, 2]", "takes one method"),
        ("seed = '0-99'\ntrials = 101\n[ranges]\nlr = { low = 1, high = 2 }", "limited to 10,000"),
    ],
)
def test_a_bad_search_is_refused_before_anything_is_written(text, message, tmp_path):
    (study := tmp_path / "study.toml").write_text(f'env = "CartPole-v1"\n{text}')
    result = command_here("tune", "--study", study, "--log_path", tmp_path / "runs")
    assert (result.returncode, list(tmp_path.iterdir())) == (2, [study])
    assert message in result.stderr


def test_games_count_by_their_normalised_scores():
    assert scale_for(["pong", "breakout"]).normalize("pong", 14.6) == pytest.approx(1)
    assert scale_for(["CartPole-v1"] * 2).normalize("CartPole-v1", 200) == 200
    assert scale_for(["CartPole-v1", "pong"]).normalize("pong", -19) == pytest.approx(-2.9957, 1e-4)


def test_luck_is_not_reported_as_a_gain():
    start = [10.0, 20.0, 30.0]
    *interval, verdict = compare(start, [40.0, 15.0, 35.0])
    assert interval == pytest.approx([-34.783, 54.783], abs=1e-3)  # 10 +- 4.3027 x 10.408
    assert "do not show" in verdict
    assert compare(start, [20.0, 31.0, 39.0])[2].endswith("are better")
    assert compare(start, [0.0, 11.0, 19.0])[2].endswith("are worse")


def test_a_search_goes_on_from_its_file_and_prunes_by_what_it_knew(tmp_path):
    search = Search(tmp_path, LIMITS, {"seed": [0]})
    for score in (5.0, 7.0, 6.0):
        trial = search.propose()
        search.score(trial, score, last=False)
        search.score(trial, score, last=True)
    earlier = [search.propose().settings, search.propose().settings]

    resumed = Search(tmp_path, LIMITS, {"seed": [0]})
    weak, strong = resumed.trials[3:]
    assert [weak.settings, strong.settings] == earlier
    resumed.score(weak, 5.9, last=False)
    resumed.score(strong, 6.1, last=False)
    assert (weak.state, strong.state, resumed.best.number) == ("pruned", "running", 1)
    assert resumed.propose().settings not in [trial.settings for trial in search.trials]
    with pytest.raises(BadInput, match=r"other settings: seed is \[0\] there"):
        Search(tmp_path, LIMITS, {"seed": [1]})


def test_no_combination_is_tried_twice_and_a_pause_changes_no_proposal(tmp_path):
    ranges = {"a": Range([1, 2, 3], "choice"), "b": Range([1, 4], "linear")}

    def proposals(folder, ranges, pausing):
        search = Search(folder, ranges, {})
        for _ in range(12):
            search = Search(folder, ranges, {}) if pausing else search
            trial = search.propose()
            search.score(trial, sum(trial.settings.values()), last=True)
        return [tuple(trial.settings.values()) for trial in search.trials]

    assert len(set(proposals(tmp_path / "all", ranges, False))) == 12
    assert proposals(tmp_path / "a", LIMITS, False) == proposals(tmp_path / "b", LIMITS, True)


def test_later_trials_keep_the_first_trials_value_of_a_changed_default(tmp_path, monkeypatch):
    tiny_run(tmp_path / "trials/0/CartPole-v1-trial_0-0", lr=0.05)
    monkeypatch.setattr(
        "agent.config.resolve.read_preset", lambda name: read_preset(name) | {"noise_std": 0.5}
    )
    study = Study({name: [value] for name, value in TINY.items()})
    problem = Problem(study, {"lr": [0.05, 0.1]}, tmp_path)
    jobs = problem.trial_jobs(1, {"lr": 0.1}, stage=0) + problem.fresh_jobs("start", {}, 1)
    assert [job.flags["noise_std"] for job in jobs] == [0.03, 0.03]
    assert "noise_std = 0.03" in problem.write_best(1, {"lr": 0.1}).read_text()


class Impatient(Callback):
    def on_update(self, run):
        if run.config.lr > 0.05:
            run.stop()


@pytest.mark.slow
def test_a_search_ends_with_its_choices_and_counts_no_trial_that_was_cut_short(tmp_path):
    (tmp_path / "study.toml").write_text("fresh_seeds = 2\n[ranges]\nlr = [0.01, 0.1]")
    line = ["tune", "--study", tmp_path / "study.toml", *TINY_LINE.split(), "--jobs=1"]
    line += ["--num_timesteps=2000", "--eval_episodes=1", "--log_path", tmp_path / "runs"]
    result = command_here(*line, f"--callback={__name__}:Impatient")
    assert (result.returncode, "only 2 combinations" in result.stderr) == (0, True)
    trials = json.loads((tmp_path / "runs/trials.json").read_text())["trials"]
    assert {t["settings"]["lr"]: t["state"] for t in trials} == {0.01: "complete", 0.1: "failed"}
    refused = command_here(*line, "--load_path", tiny_run(tmp_path / "trained"))
    assert (refused.returncode, "fine_tuned is False, not True" in refused.stderr) == (2, True)


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_from_a_rate_100_times_too_low_a_killed_search_solves_cartpole(tmp_path):
    (tmp_path / "study.toml").write_text(STUDY)
    line, runs = ["tune", "--study=study.toml", "--jobs=1"], tmp_path / "runs/tune"
    process = start(*line, cwd=tmp_path)
    wait_for(lambda: list(runs.glob("trials/1/*/progress.csv")))
    process.send_signal(signal.SIGKILL)
    finish(process)
    result = finish(start(*line, cwd=tmp_path), timeout=1100)
    assert (result.returncode, result.stderr) == (0, "")
    assert "trial 0 " not in result.stdout
    states = [trial["state"] for trial in json.loads((runs / "trials.json").read_text())["trials"]]
    assert (len(states), set(states)) == (5, {"complete", "pruned"})
    check = json.loads((runs / "check.json").read_text())
    assert check["seeds"] == [1, 2]
    assert min(check["tuned"]) >= SOLVED > 3 * max(check["start"])
    assert "The tuned settings are better" in result.stdout
    (tuned,) = runs.glob("check/*-trial_*-1/config.toml")
    assert (
        read_request({}, runs / "best.toml").resolve()[0].lr
        == read_request({}, tuned).resolve()[0].lr
        > 2.5e-4
    )


def test_a_trial_gains_nothing_by_stalling(tmp_path):
    """In 40 frames nobody scores, and a draw at DoubleDunk is far better than a human's result."""
    run = tiny_run(tmp_path, env="DoubleDunk", max_frames=40, num_timesteps=40)
    for cap, expected in {108_000: 0, 40: 18.6 / 2.2}.items():
        config, _ = resolve({"env": "DoubleDunk", "alg": "ars", "max_frames": cap})
        job = SimpleNamespace(directory=run, config=config)
        assert mean_score([job], scale_for(["double_dunk"])) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("cap", "mean", "stalls", "expected"),
    [(108_000, 0, 10, -18.6), (108_000, 0, 5, -9.3), (108_000, -20, 5, -20), (40, 0, 10, 0)],
)
def test_the_final_check_gains_nothing_by_stalling(cap, mean, stalls, expected, tmp_path):
    (tmp_path / "evaluations.csv").write_text(f"eval_mean,eval_capped\n{mean},{stalls}\n")
    config, _ = resolve({"env": "DoubleDunk", "alg": "ars", "max_frames": cap})
    job = SimpleNamespace(directory=tmp_path, config=config)
    assert final_score(job) == pytest.approx(expected)
