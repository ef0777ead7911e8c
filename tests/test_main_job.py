"""One run, from training to export, through every library. `make test-lowest` runs this file."""

import json

import numpy as np
import onnxruntime
import pytest
from PIL import Image
from scipy.special import softmax

from agent.cli.main import main
from agent.playing.loading import load_policy
from tests.display.test_video import frames_of
from tests.helpers import command, latest, outcome, train_here

pytestmark = pytest.mark.slow

SETTINGS = {"env": "Breakout", "alg": "acktr", "network": "cnn_compact", "frame_size": 42}
SETTINGS |= {"num_env": 4, "num_timesteps": 640, "max_frames": 240}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A run that was paused and resumed."""
    path = tmp_path_factory.mktemp("resumed")
    train_here(path, stop_after=320, **SETTINGS)
    assert latest(path).agent_steps == 320
    train_here(path, **SETTINGS)
    return path


def test_the_resumed_run_equals_one_that_never_stopped(run, tmp_path):
    train_here(tmp_path, **SETTINGS)
    assert outcome(run) == outcome(tmp_path)


def test_evaluate_records_a_video(run, tmp_path):
    video = tmp_path / "play.mp4"
    result = command("evaluate", "--checkpoint", run, "--json", "--video", video)
    assert (result.returncode, result.stderr) == (0, "")
    assert [len(frames_of(video))] == json.loads(result.stdout)["lengths"]


def test_plot_and_report_read_the_run(run, tmp_path, capsys):
    assert main(["plot", str(run), f"--out={tmp_path}/curves.png"]) == 0
    assert np.ptp(Image.open(tmp_path / "curves.png").convert("L")) > 200
    capsys.readouterr()
    assert main(["report", str(run)]) == 0
    assert "Breakout" in capsys.readouterr().out


def test_the_onnx_export_acts_like_the_agent(run, tmp_path):
    assert main(["export", f"--checkpoint={run}", f"--out={tmp_path}/agent.onnx"]) == 0
    frames = np.random.default_rng(0).integers(256, size=(3, 42, 42, 4), dtype=np.uint8)
    session = onnxruntime.InferenceSession(tmp_path / "agent.onnx")
    (exported,) = session.run(["probabilities"], {session.get_inputs()[0].name: frames})
    policy = load_policy(latest(run))
    logits = policy.act(frames, np.zeros((3, 0), np.float32), np.zeros(3, bool), None).logits
    np.testing.assert_allclose(exported, softmax(logits, axis=1), atol=1e-5)


def test_tensorboards_server_loads():
    from tensorboard.default import get_plugins

    assert "scalars" in [getattr(plugin, "plugin_name", "") for plugin in get_plugins()]
