import json
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.helpers import ROOT


@pytest.mark.slow
def test_an_installed_wheel_works_outside_the_checkout(tmp_path):
    def run(*words):
        result = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, timeout=400)
        assert result.returncode == 0, result.stderr
        return result.stdout

    ignored = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
    source = shutil.copytree(
        ROOT,
        tmp_path / "source",
        ignore=lambda folder, names: {
            *ignored(folder, names),
            *(["runs"] if Path(folder) == ROOT else []),
        },
    )
    run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, source)
    shutil.rmtree(source)
    environment = tmp_path / "environment"
    venv.create(environment, with_pip=True)
    run(environment / "bin/pip", "install", "--no-deps", *tmp_path.glob("*.whl"))
    # The dependencies are borrowed. A folder named in a .pth file brings no editable installs.
    (packages,) = environment.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    program = environment / "bin/atari-agent"
    run(program, "train", "--env=Pong", "--preset=fast", "--num_timesteps=100")
    report = run(program, "evaluate", "--checkpoint=runs/Pong-fast-0", "--episodes=1", "--json")
    assert -0.05 < json.loads(report)["human_normalized"] < 0.2
    report = run(program, "evaluate", "--checkpoint=pretrained:pong", "--episodes=1", "--json")
    assert json.loads(report)["mean"] > 10
    run(program, "plot", ROOT / "tests/fixtures/run_v1", "--out=curves.png")
    assert (tmp_path / "curves.png").exists()
