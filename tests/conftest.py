import shutil
import subprocess
import sys
import sysconfig
import venv

import numpy as np
import pytest
from hypothesis import settings

from agent.algorithms.a2c import A2C
from agent.backend.lazy import start_tensorflow
from envs.protocol import Spaces
from tests.helpers import ROOT, train_here

start_tensorflow("cpu", threads=2, groups=2)  # as the product does, before any test imports it

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_sessionstart():
    """Compile the kernels now, or the first test to use them would get a note on its stderr."""
    config = A2C.Settings(network="cnn_fast")
    network = A2C.build_network(config, Spaces((18, 18, 1), ("a",)))
    stem = network.stem.snapshot(network.scaling, network.weights)
    inputs = np.zeros((1, 1, 18, 18, 1), np.uint8), np.zeros((1, 1), int)
    outputs, tape = stem.forward(*inputs, keep=True)
    stem.backward(*inputs, tape, outputs)


def pytest_addoption(parser):
    parser.addoption("--all-games", action="store_true", help="restore all 104 games, not a sample")


@pytest.fixture(scope="session")
def assault_run(tmp_path_factory):
    """A short finished run on a real game. Copy it before changing it."""
    path = tmp_path_factory.mktemp("assault")
    train_here(
        path,
        env="Assault",
        network="cnn_compact",
        frame_size=42,
        standardize_observations=True,
        observation_warmup=80,
        num_env=4,
        num_timesteps=400,
        max_frames=300,
        save_interval=8,
        log_interval=4,
    )
    return path


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """The `bin` folder of a new environment that has our wheel, and no way to the checkout."""
    folder = tmp_path_factory.mktemp("wheel")
    source, environment = folder / "source", folder / "environment"
    ignored = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
    shutil.copytree(
        ROOT,
        source,
        ignore=lambda at, names: {*ignored(at, names), *(["runs"] if at == str(ROOT) else [])},
    )
    subprocess.run([sys.executable, "-m", "build", "-w", "-o", folder, source], check=True)
    shutil.rmtree(source)
    venv.create(environment)
    pip = [sys.executable, "-I", "-m", "pip", "--python", environment / "bin/python"]
    subprocess.run([*pip, "install", "--no-deps", *folder.glob("*.whl")], check=True)
    # The dependencies are borrowed. A folder named in a .pth file brings no editable installs.
    (packages,) = environment.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return environment / "bin"


@pytest.fixture
def run_installed(installed, tmp_path, monkeypatch):
    """Runs `python` or `atari-agent` of that environment in `tmp_path`, and returns its output."""
    monkeypatch.delenv("PYTHONPATH", raising=False)

    def run(program, *words):
        line = [installed / program, *words]
        result = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, timeout=500)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run
