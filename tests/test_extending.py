import re
import shutil
import subprocess
import sys

from tests.helpers import ROOT, rows


def test_following_the_guide_gives_a_learner_that_learns(tmp_path):
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.S))
    for package in ("agent", "envs"):
        shutil.copytree(ROOT / package, tmp_path / package)
    shutil.copy(ROOT / "docs/reinforce.py", tmp_path / "agent/algorithms")
    (tmp_path / "agent/presets/reinforce.toml").write_text(blocks["toml"])
    table = tmp_path / "agent/config/learners.py"
    table.write_text(
        table.read_text().replace("LEARNERS = {\n", "LEARNERS = {\n" + blocks["python"])
    )
    subprocess.run(
        [sys.executable, *blocks["sh"].split()[1:]], cwd=tmp_path, check=True, timeout=300
    )
    assert float(rows(tmp_path / "run/progress.csv")[-1]["eprewmean"]) > 0.9  # random: 0.156
