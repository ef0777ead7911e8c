"""docs/play_onnx.py shows a model what training showed the agent."""

import importlib.util
import json
import subprocess
import sys

import numpy as np
import pytest

from agent.export.onnx_file import write_onnx
from agent.export.preprocessing import model_metadata
from agent.storage.checkpoint import Checkpoint
from envs.view import AgentView
from tests.envs.playing import random_actions
from tests.helpers import ROOT, build_policy, command_here, configure

specification = importlib.util.spec_from_file_location("play_onnx", ROOT / "docs/play_onnx.py")
script = importlib.util.module_from_spec(specification)
specification.loader.exec_module(script)


@pytest.mark.parametrize(
    ("settings", "steps", "lives_lost"),
    [
        ({"env": "Boxing", "color": True, "frame_size": 42, "frame_stack": 2}, 30, 0),
        ({"env": "VideoCheckers"}, 30, 0),  # it has no NOOP
        ({"env": "Breakout", "mode": 4, "difficulty": 1}, 60, 2),
        ({"env": "BankHeist", "ram": True}, 600, 4),
    ],
)
def test_its_observations_are_ours(settings, steps, lives_lost, tmp_path):
    config, spaces = configure(**settings, noop_max=0)
    about = model_metadata(Checkpoint(tmp_path, config, spaces, 0, {}), None)
    theirs = script.Game(json.loads(json.dumps(about)), seed=0)
    with AgentView(config.game_spec()) as ours:
        ours.reset(seed=0)
        for action in random_actions(steps, spaces.num_actions):
            observation, _, over, _, info = ours.step(action)
            assert theirs.step(spaces.action_names[action]) == info["first"]
            np.testing.assert_allclose(theirs.observation, observation, atol=int(spaces.pixels))
            lives_lost -= info["first"]
            if over:
                break
    assert (theirs.score, lives_lost) == (info["raw_score"], 0)


def exported(path, **settings):
    config, spaces = configure(**settings)
    state = build_policy(config, spaces).get_state()
    write_onnx(Checkpoint(path, config, spaces, 0, state), path, None)
    return str(path)


def test_it_plays_a_recurrent_agent(tmp_path, capsys):
    settings = {"env": "Pong", "ram": True, "network": "lstm", "max_frames": 100}
    script.main(exported(tmp_path / "p.onnx", **settings), "1")
    assert capsys.readouterr().out == "scores [0]\nmean 0.00\n"


@pytest.mark.parametrize(
    "settings", [{"env": "CartPole-v1"}, {"wrapper": "tests.envs.wrappers:Drifting"}]
)
def test_it_refuses_what_it_cannot_show(settings, tmp_path):
    with pytest.raises(SystemExit, match="plays Atari games without wrappers"):
        script.main(exported(tmp_path / "p.onnx", alg="ars", **settings))


@pytest.mark.slow
def test_a_colour_agent_wins_without_this_project(tmp_path):
    command_here("export", "--checkpoint=pretrained:boxing", "--out", tmp_path / "b.onnx")
    for name in ("agent", "envs", "tensorflow"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('not to be used')")
    copy = tmp_path / "play_onnx.py"
    copy.write_text((ROOT / "docs/play_onnx.py").read_text())
    out = subprocess.check_output([sys.executable, copy, tmp_path / "b.onnx", "2"], timeout=300)
    assert float(out.split()[-1]) >= 40
