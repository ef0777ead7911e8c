"""Under atari100k no game takes a step past the budget."""

import pytest

from agent.errors import BadInput
from agent.study.saved import read_saved
from agent.training.run import StopReason
from tests.helpers import ONE_THREAD, outcome, rows, train_here

LIMITED = {"env": "Breakout", "protocol": "atari100k", "num_timesteps": 100, "log_interval": 1}
ROLLOUTS = LIMITED | {"ram": True, "network": "mlp", "num_env": 4, "nsteps": 8, **ONE_THREAD}
WARMING = {"standardize_observations": True, "observation_warmup": 2400}


@pytest.mark.parametrize(
    ("settings", "steps"),
    [
        (ROLLOUTS | {"alg": "a2c"}, [32, 64, 96, 100]),
        (ROLLOUTS | {"alg": "ppo", "num_env": 6}, [48, 96]),
        (ROLLOUTS | {"alg": "dqn", "num_env": 7}, [56, 98]),
        (ROLLOUTS | WARMING | {"num_env": 7}, [98]),
        (LIMITED | {"alg": "ars", "directions": 3, "workers": 1}, [96]),
    ],
    ids=["cut short", "no room", "uneven", "warm-up", "whole games"],
)
def test_it_ends_within_the_budget_and_counts_as_finished(settings, steps, tmp_path):
    run = train_here(tmp_path, **settings)
    assert [int(row["total_timesteps"]) for row in rows(tmp_path / "progress.csv")] == steps
    assert (run.stop_reason, read_saved(tmp_path).finished) == (StopReason.FINISHED, True)
    assert not rows(tmp_path / "0.monitor.csv")  # a game that was cut short has no score
    assert not train_here(tmp_path, **settings).trained


@pytest.mark.slow
def test_a_pause_changes_nothing(tmp_path):
    train_here(tmp_path / "whole", **ROLLOUTS)
    train_here(tmp_path / "paused", **ROLLOUTS, stop_after=96)
    train_here(tmp_path / "paused", **ROLLOUTS)
    assert outcome(tmp_path / "paused") == outcome(tmp_path / "whole")


def test_a_budget_without_a_step_for_each_game_is_refused(tmp_path):
    with pytest.raises(BadInput, match="too few for the 4 environments"):
        train_here(tmp_path, **ROLLOUTS | {"num_timesteps": 3})
