import json

import pytest

from tests.helpers import ROOT


@pytest.mark.slow
def test_an_installed_wheel_works_outside_the_checkout(installed, run_installed, tmp_path):
    def run(*words):
        return run_installed("atari-agent", *words)

    where = run_installed("python", "-c", "import agent; print(agent.__file__)")
    assert where.startswith(str(installed.parent))
    run("train", "--env=Pong", "--preset=fast", "--num_timesteps=100")
    report = run("evaluate", "--checkpoint=runs/Pong-fast-0", "--episodes=1", "--json")
    assert -0.05 < json.loads(report)["human_normalized"] < 0.2
    report = run("evaluate", "--checkpoint=pretrained:pong", "--episodes=1", "--json")
    assert json.loads(report)["mean"] > 10
    run("plot", ROOT / "tests/fixtures/run_v1", "--out=curves.png")
    assert (tmp_path / "curves.png").exists()
