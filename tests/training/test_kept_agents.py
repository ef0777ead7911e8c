import json

import pytest

from agent import api
from agent.errors import BadInput
from agent.storage.finding import find_checkpoint
from tests.helpers import ONE_THREAD, command_here, latest, train_here

RUN = {"env": "CartPole-v1", "num_env": 4, "num_timesteps": 1000, "keep_every": 300, **ONE_THREAD}
RUN |= {"alg": "ppo", "nsteps": 25, "lr": 0.003}  # so that its agents soon play differently


def kept(run):
    agents = [find_checkpoint(path, print) for path in sorted((run / "kept").iterdir())]
    return {agent.agent_steps: agent.weights_sha256() for agent in agents}


@pytest.mark.slow
def test_kept_agents_are_those_of_their_steps_and_give_a_curve(tmp_path):
    whole, paused = tmp_path / "whole", tmp_path / "paused"
    train_here(whole, **RUN)
    train_here(paused, **RUN, stop_after=600)
    assert kept(whole)[600] == latest(paused).weights_sha256()
    train_here(paused, **RUN)
    assert kept(paused) == kept(whole)
    assert list(kept(whole)) == [300, 600, 900]
    with pytest.raises(BadInput, match="which='all'"):
        api.plot(whole, y="evaluation")

    line = ["evaluate", "--episodes=3", "--num_env=1", "--json"]
    curve = json.loads(command_here(*line, f"--checkpoint={whole}", "--which=all").stdout)["curve"]
    assert [point["agent_steps"] for point in curve] == [300, 600, 900, 1000]
    alone = json.loads(command_here(*line, f"--checkpoint={whole}").stdout)
    assert curve[0]["ci95"] != curve[-1]["ci95"] == alone["ci95"]
    drawn = api.plot(whole, y="evaluation").axes[0].lines[0].get_xydata()
    assert drawn[[0, -1]].tolist() == [[300, curve[0]["mean"]], [1000, curve[-1]["mean"]]]
