"""The way to add a learner that version 0.1 described: a module, a preset and a table entry."""

import shutil
import subprocess
import sys

import pytest

from tests.helpers import ROOT, rows


@pytest.mark.slow
def test_the_first_releases_recipe_still_gives_a_learner_that_learns(tmp_path):
    for package in ("agent", "envs"):
        shutil.copytree(ROOT / package, tmp_path / package)
    shutil.copy(ROOT / "tests/fixtures/reinforce_v1.py", tmp_path / "agent/algorithms/reinforce.py")
    (tmp_path / "agent/presets/reinforce.toml").write_text(
        'alg = "reinforce"\nnsteps = 32\nlr = 0.003'
    )
    table = tmp_path / "agent/config/learners.py"
    entry = '    "reinforce": Learner("actor_critic", ("first_order",)),\n'
    table.write_text(table.read_text().replace("LEARNERS = {\n", "LEARNERS = {\n" + entry))
    train = "train --alg reinforce --env Toy/Corridor-v0 --num_timesteps 20000 --log_path run"
    for words in (f"{train} --stop_after 1000", train, "export --checkpoint run --out policy.onnx"):
        command = [sys.executable, "-m", "agent", *words.split()]
        subprocess.run(command, cwd=tmp_path, check=True, timeout=300)
    assert float(rows(tmp_path / "run/progress.csv")[-1]["eprewmean"]) > 0.9  # random: 0.156
