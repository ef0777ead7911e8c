import json

import numpy as np
import pytest
from scipy.stats import trim_mean

from agent.analysis.results import plot, report
from agent.errors import BadInput
from envs.scores import reference_scores
from tests.analysis.folders import SB3, write_monitor, write_rising, write_run, write_seeds

GAMES = ("pong", "qbert", "boxing")


def write_normalized(folder, game, scores, seed=0, method="a", **options):
    random, human, _ = reference_scores()[game]
    raw = [random + score * (human - random) for score in scores]
    run = folder / f"{game}-{method}-{seed}"
    return write_run(run, *raw, env=game, seed=seed, method=method, num_env=1, **options)


def aggregate(folder, **flags):
    (panel,) = plot(folder, aggregate=True, **flags).axes
    return panel


def test_each_point_is_the_trimmed_mean_of_all_runs(tmp_path):
    scores = np.random.default_rng(0).random((3, 4, 50))
    for game, seeds in zip(GAMES, scores, strict=True):
        for seed, each in enumerate(seeds):
            write_normalized(tmp_path, game, each, seed)
    (line,) = aggregate(tmp_path, window=1).lines
    assert line.get_xdata() == pytest.approx(range(20, 1001, 20))
    assert line.get_ydata() == pytest.approx(trim_mean(scores.reshape(12, 50), 0.25))


@pytest.mark.parametrize("x", ["steps", "frames", "time"])
def test_the_curve_and_its_band_end_on_the_reports_figures(x, tmp_path):
    """With unequal seeds, a longer run, a shorter one, a capped episode and an unshared game."""
    random = np.random.default_rng(0)
    for method, game in ((method, game) for method in "ab" for game in GAMES):
        for seed in range(3 + (game == "pong")):
            write_normalized(tmp_path, game, random.random(random.integers(3, 200)), seed, method)
    write_normalized(tmp_path, "qbert", np.linspace(0, 2, 30), 7, steps=3000)
    write_normalized(tmp_path, "qbert", [0.5], 8, steps=300)
    write_normalized(tmp_path, "alien", [9])
    log = write_normalized(tmp_path, "boxing", [0.4, 0.9], 9) / "0.monitor.csv"
    log.write_text(log.read_text().removesuffix("0\n") + "1\n")
    panel, figures = aggregate(tmp_path, x=x), report(tmp_path).figures
    assert figures["stalled_games"] == ["Boxing"]
    ends = {line.get_color(): line.get_ydata()[-1] for line in panel.lines}
    for method, end, band in zip("ab", ends.values(), panel.collections, strict=True):
        iqm, edge = figures["aggregates"][method]["iqm"], band.get_paths()[0].vertices
        assert end == pytest.approx(iqm["value"])
        assert np.unique(edge[edge[:, 0] == edge[:, 0].max(), 1]) == pytest.approx(iqm["ci95"])


def test_a_run_that_has_ended_keeps_its_score_under_a_thin_line(tmp_path):
    write_normalized(tmp_path, "pong", [0, 0.2], steps=1000)
    write_normalized(tmp_path, "qbert", [0, 0, 0, 1], steps=2000)
    running, rest = aggregate(tmp_path, window=1).lines
    assert 1000 <= running.get_xdata()[-1] < 1120
    assert rest.get_xydata()[-1] == pytest.approx([2000, 0.6])
    assert rest.get_linewidth() < running.get_linewidth()


def test_a_longer_run_is_cut_unless_whole_runs_are_asked_for(tmp_path):
    for seed, steps in enumerate([1000, 1000, 4000]):
        write_normalized(tmp_path, "pong", np.linspace(0, 1, 8), seed, steps=steps)
    for whole, end in {False: 1000, True: 4000}.items():
        assert aggregate(tmp_path, whole_runs=whole).lines[-1].get_xdata()[-1] == end


def test_one_run_on_a_game_gets_no_band_and_what_is_left_out_is_named(tmp_path, capsys):
    for game in (*GAMES, "pooyan"):
        write_seeds(tmp_path, "a", game, [1])
    write_seeds(tmp_path, "trial", "pong", [2], alg="ppo")
    panel = aggregate(tmp_path)
    assert (panel.get_title(), len(panel.lines)) == ("3 games, training", 1)
    assert not panel.collections
    notes = capsys.readouterr().err
    for words in ("a has a single run on", "human score: Pooyan.", "too few games: trial."):
        assert words in notes


def test_games_without_human_scores_are_drawn_only_one_at_a_time(tmp_path):
    write_seeds(tmp_path, "a", "CartPole-v1", [10, 20, 40, 500])
    panel = aggregate(tmp_path)
    assert (panel.get_ylabel(), panel.lines[0].get_ydata()[-1]) == ("IQM of score", 30)
    write_seeds(tmp_path, "a", "pooyan", [1])
    with pytest.raises(BadInput, match="cannot put CartPole-v1, Pooyan on one scale"):
        aggregate(tmp_path)


def test_other_trainers_logs(tmp_path):
    write_monitor(tmp_path / "sb3", [(-20.7, 4000, 1), (14.6, 4000, 2)], heading=SB3)
    write_rising(tmp_path / "means", 14.6, steps=2000)
    panel = aggregate(tmp_path, env="Pong", length_unit="frames")
    ends = [line.get_xydata()[-1].tolist() for line in panel.lines]
    assert np.array(ends) == pytest.approx(np.array([[2000, 1], [2000, 0.5]]))


def test_the_evaluations_of_kept_agents_are_cut_like_the_reports(tmp_path):
    for seed, last in enumerate([1000, 1000, 2000]):
        means = {500: -20.7, 1000: 14.6, 2000: 21}
        curve = [{"agent_steps": at, "mean": mean} for at, mean in means.items() if at <= last]
        run = write_run(tmp_path / str(seed), seed, seed=seed, steps=last)
        saved = curve[-1] | {"protocol": {}, "curve": curve}
        (run / "evaluation.curve.json").write_text(json.dumps(saved))
    (line,) = aggregate(tmp_path, y="evaluation").lines
    assert line.get_xydata()[[0, -1]].tolist() == [[500, 0], [1000, 1]]


@pytest.mark.parametrize("flags", [{"y": "value_loss"}, {"y": "score,kl"}, {"yardstick": True}])
def test_what_has_no_aggregate_is_refused(flags, tmp_path):
    with pytest.raises(BadInput, match="--aggregate draws either"):
        aggregate(write_run(tmp_path, 1), **flags)
