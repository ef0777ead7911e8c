import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from agent.analysis import aggregates
from agent.analysis import report as figures
from agent.analysis.grouping import group_runs
from agent.analysis.ranking import FEWEST_IN_ALL, FEWEST_ON_A_GAME, rank
from agent.analysis.readers.scores import ScoreLog
from agent.analysis.results import report
from tests.analysis.folders import load, write_evaluation, write_run, write_seeds

HIGH, LOW = [10, 11, 12, 13, 14], [0, 1, 2, 3, 4]


def test_a_clear_winner(tmp_path):
    for game in ("pong", "boxing"):
        write_seeds(tmp_path, "a2c", game, LOW[:3])
        write_seeds(tmp_path, "acktr", game, HIGH[:3])
    result = report(tmp_path)
    assert result.verdict == (
        "acktr wins across 2 games (interquartile mean human-normalised score 0.901, against 0.359 "
        "for a2c): its 95% interval lies above that of every other ranked method."
    )
    assert result.figures["winner"] == "acktr"
    assert [(e["rank"], e["method"]) for e in result.figures["ranking"]] == [
        (1, "acktr"),
        (2, "a2c"),
    ]


@pytest.mark.parametrize(
    ("best", "others", "options", "words"),
    [
        (HIGH, [[8, 9, 11, 13, 14]], {}, "its 95% interval overlaps that of b"),
        (HIGH, [[5, 5, 5, 6, 6], [0, 0, 0, 1, 21]], {}, "its 95% interval overlaps that of c"),
        (HIGH, [[0]], {}, "b has a single run on Pong, and so no interval"),
        (HIGH, [LOW, [11.5]], {}, "its 95% interval includes the score of c"),
        (HIGH[:3], [LOW], {}, "3 runs of a on Pong are too few"),
        (HIGH, [LOW], {"steps": 2000}, "it trained for 2,000 steps on Pong, and b for 1,000"),
        (HIGH, [LOW], {"origin": "x"}, "a warning puts the runs of a in doubt"),
        (HIGH, [LOW], {"sticky": 0.25}, "under different protocols"),
        (HIGH, [HIGH, LOW], {}, "a, b tie for first"),
    ],
)
def test_no_winner_is_named_without_the_evidence(best, others, options, words, tmp_path):
    write_seeds(tmp_path, "a", "pong", best, **options)
    for method, scores in zip("bc", others, strict=False):
        write_seeds(tmp_path, method, "pong", scores)
    result = report(tmp_path, mix_protocols=True)
    assert words in result.verdict
    assert result.figures["winner"] is None


@pytest.mark.parametrize("games", [["Boxing", "Pong"], ["Boxing", "Pong", "Qbert"]])
def test_an_ablation_on_one_game_leaves_the_others_aggregate_alone(games, tmp_path):
    for game in games:
        write_seeds(tmp_path, "a2c", game.lower(), [1, 2])
        write_seeds(tmp_path, "acktr", game.lower(), [3, 4])
    before = report(tmp_path).figures
    for rate in range(4):
        write_seeds(tmp_path, f"a2c lr={rate}", "pong", [20, 21])
    after = report(tmp_path)
    assert after.figures["aggregated_games"] == games
    assert (after.figures["aggregates"], after.verdict) == (before["aggregates"], before["verdict"])
    assert "Not ranked, since they played too few games: a2c lr=0, " in after.text


def test_games_without_reference_scores_are_ranked_too(tmp_path):
    write_seeds(tmp_path, "a", "CartPole-v1", LOW)
    write_seeds(tmp_path, "b", "CartPole-v1", HIGH)
    assert "b wins on CartPole-v1 (interquartile mean score 12.00," in report(tmp_path).verdict
    write_seeds(tmp_path, "a", "Acrobot-v1", [-500, -500, -500, -100, -90])
    write_seeds(tmp_path, "b", "Acrobot-v1", [-100] * 5)
    result = report(tmp_path).figures
    assert [e["value"] for e in result["ranking"]] == pytest.approx([0.85, 0])
    assert result["aggregates"] == {}


def test_of_many_methods_only_the_leaders_pairs_get_intervals(tmp_path, monkeypatch):
    monkeypatch.setattr(figures, "MOST_PAIRED", 2)
    for method, scores in (("a", [1, 3]), ("b", [2, 4]), ("c", [5, 6])):
        write_seeds(tmp_path, method, "pong", scores)
    pairs = report(tmp_path).figures["probability_of_improvement"]
    assert [(p["value"], p["ci95"]) for p in pairs] == [(0.25, None), (0, [0, 0]), (0, [0, 0])]


RUNS = st.integers(1, 6)


@given(st.lists(st.tuples(st.integers(0, 2000), RUNS, RUNS), min_size=2, max_size=3))
@example([(30, 10, 3), (900, 3, 10)])
@example([(0, 1, 4), (0, 1, 4), (2000, 1, 4)])
def test_a_method_that_is_better_on_every_game_never_ranks_lower(tmp_path_factory, games):
    folder = tmp_path_factory.mktemp("uneven")
    for game, (score, worse, better) in zip(
        ("breakout", "seaquest", "boxing"), games, strict=False
    ):
        write_seeds(folder, "worse", game, score + np.linspace(0, 0.5, worse))
        write_seeds(folder, "better", game, score + np.linspace(1, 1.5, better))
    assert [place["method"] for place in report(folder).figures["ranking"]] == ["better", "worse"]


def test_a_start_that_was_given_up_or_a_method_with_few_runs_blocks_no_winner(tmp_path):
    write_seeds(tmp_path, "a", "pong", HIGH)
    write_seeds(tmp_path, "b", "pong", LOW)
    write_run(tmp_path / "given up", -21, method="b", seed=9, steps=20)
    assert report(tmp_path).figures["winner"] == "a"
    for scores in [-21], [-21, -20]:
        write_seeds(tmp_path, "c", "pong", scores, steps=10)
        result = report(tmp_path)
        assert result.figures["winner"] == "a"
        assert result.verdict.endswith("that has enough runs (too few: c).")
    write_seeds(tmp_path, "c", "pong", [-21, -20, -19, -18, -17], steps=10)
    assert "it trained for 1,000 steps on Pong, and c for 10" in report(tmp_path).verdict


def write_episodes(folder, games, **settings):
    """One of our runs, with a game for each score and whether it was capped."""
    rows = (f"{score},900,{n},1000,{int(capped)}\n" for n, (score, capped) in enumerate(games))
    log = write_run(folder, 0, **settings) / "0.monitor.csv"
    log.write_text("r,l,t,total_timesteps,capped\n" + "".join(rows))


def test_a_stall_lowers_its_own_run_and_takes_the_game_from_no_one(tmp_path):
    for method, pong, breakout in (("a", 1, 2), ("b", -2, 90)):
        write_seeds(tmp_path, method, "pong", pong + np.arange(5) / 10)
        write_seeds(tmp_path, method, "breakout", breakout + np.arange(5) / 10)
    assert report(tmp_path).figures["winner"] == "b"
    write_episodes(tmp_path / "breakout-a-0", [(400, True)], env="breakout", method="a")
    result = report(tmp_path)
    assert result.figures["winner"] == "b"
    assert result.figures["ranked_games"] == ["Breakout", "Pong"]
    assert [run["ranked_score"] for run in result.figures["runs"][:2]] == [1.7, 2.1]
    assert "81.80 ± 177.88 (5) capped" in result.text
    assert "no better than random play: a on Breakout." in result.text


@pytest.mark.parametrize(
    ("env", "games", "expected"),
    [
        ("double_dunk", [(0, True), (-20, False), (-22, False)], -20.2),  # random play has -18.6
        ("double_dunk", [(-24, True)], -24),
        ("carnival", [(500, True), (100, False)], 50),  # it has no reference, so a stall counts 0
        ("CartPole-v1", [(500, True)], 500),
    ],
)
def test_each_capped_atari_game_counts_as_no_better_than_random(env, games, expected, tmp_path):
    write_episodes(tmp_path, games, env=env)
    scores, capped = zip(*games, strict=True)
    lengths = [27_000 if each else 900 for each in capped]
    write_evaluation(tmp_path, np.mean(scores), scores=scores, lengths=lengths, capped=sum(capped))
    for score in ("training", "evaluation"):
        (run,) = report(tmp_path, score=score).figures["runs"]
        assert (run["ranked_score"], run["final_score"]) == pytest.approx(
            (expected, np.mean(scores))
        )


@pytest.mark.parametrize(
    "games",
    [["pong", "breakout", "double_dunk"], ["carnival", "air_raid"], ["carnival"], ["A-v0", "B-v0"]],
    ids=["human", "no reference", "one game", "not Atari"],
)
def test_making_one_of_a_methods_runs_worse_never_raises_its_rank(games, tmp_path, monkeypatch):
    """Over the runs of one folder, with other scores each time."""
    monkeypatch.setattr(aggregates, "interval", lambda *_: None)  # slow, and no part of a rank
    random = np.random.default_rng(0)
    for game, method in itertools.product(games, "abc"):
        write_seeds(tmp_path, method, game, range(random.integers(1, 5)))
    runs = load(tmp_path)

    def playing(run, scores, capped):
        steps = np.array([500.0, 1000])
        return replace(run, log=ScoreLog(run.path, scores=scores, steps=steps, capped=capped))

    fell = 0
    for _ in range(150):
        scores = 20.0 * random.integers(-1, 2, (len(runs), 2))  # few values, so that runs tie
        capped = random.random(scores.shape) < 0.2
        before = list(map(playing, runs, scores, capped))
        run = before[chosen := random.integers(len(runs))]
        loss = random.choice([0, 10, 1000]) * random.random(2)
        worse = playing(run, run.log.scores - loss, run.log.capped | (random.random(2) < 0.5))
        after = [*before[:chosen], worse, *before[chosen + 1 :]]
        old, new = (rank(group_runs(each)).place(run.name) for each in (before, after))
        assert new >= old
        fell += new > old
    assert fell > 5


def test_best_checkpoints_never_beat_latest_ones_unmarked(tmp_path):
    for seed in range(5):
        for method, score in (("a", 10), ("b", 0)):
            run = write_run(tmp_path / f"{method}{seed}", method=method, seed=seed)
            write_evaluation(run, score + seed, best=method == "a")
    result = report(tmp_path, score="evaluation")
    assert "only one is scored by its best checkpoints" in result.verdict
    write_evaluation(tmp_path / "a0", 10)
    assert "a (best checkpoint)" in report(tmp_path, score="evaluation").figures["methods"]


@pytest.mark.slow
@pytest.mark.parametrize(("games", "runs"), [(1, 3), (3, 2), (1, 5), (2, 3), (3, 3)])
def test_equal_methods_seldom_part_with_the_runs_that_a_verdict_asks_for(games, runs):
    random, parted = np.random.default_rng(0), 0
    for _ in range(1000):
        scores = random.normal(size=(games, 1)) + random.normal(size=(2, games, runs))
        a, b = (
            aggregates.interval(aggregates.interquartile_mean, s, resamples=1000) for s in scores
        )
        parted += a[0] > b[1] or b[0] > a[1]
    enough = runs >= FEWEST_ON_A_GAME and games * runs >= FEWEST_IN_ALL
    assert parted < 50 if enough else parted > 80
