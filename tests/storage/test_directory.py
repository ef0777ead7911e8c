"""A run writes over nothing but its own files."""

import shutil

import pytest

from agent.api import Callback
from agent.errors import BadInput, RunFailure
from tests.helpers import snapshot, train_here

ARS = {"alg": "ars", "env": "CartPole-v1", "directions": 4, "workers": 1, "num_timesteps": 9000}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return train_here(tmp_path_factory.mktemp("finished"), keep_every=1000, **ARS).directory


@pytest.mark.parametrize("left", ["kept/*", "identity.json", "checkpoints/best.*"])
def test_what_is_left_of_another_run_is_not_overwritten(left, finished, tmp_path):
    for file in finished.glob(left):
        copy = tmp_path / file.relative_to(finished)
        copy.parent.mkdir(exist_ok=True)
        shutil.copy(file, copy)
    before = snapshot(tmp_path)
    with pytest.raises(BadInput, match="will not be overwritten"):
        train_here(tmp_path, keep_every=1000, **ARS)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("agent", ["kept/*", "checkpoints/best.*"])
def test_save_path_cannot_replace_an_agent_of_another_run(agent, finished, tmp_path):
    with pytest.raises(BadInput, match="taken by the run directory"):
        train_here(tmp_path, save_path=str(next(finished.glob(agent))), **ARS)


@pytest.mark.parametrize("writes", [{}, {"save_interval": 1}, {"keep_every": 10}], ids=str)
def test_a_run_that_was_moved_leaves_its_successor_alone(writes, finished, tmp_path):
    run, successor = tmp_path / "run", {}

    class Move(Callback):
        def on_start(self, _):
            run.rename(tmp_path / "moved")
            successor.update(snapshot(shutil.copytree(finished, run)))

    with pytest.raises(RunFailure, match="was moved or deleted"):
        train_here(run, [Move()], seed=1, **ARS, **writes)
    assert snapshot(run) == successor
    assert train_here(tmp_path / "moved", seed=1, **ARS).steps >= 9000
