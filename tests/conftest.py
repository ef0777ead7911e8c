import pytest
from hypothesis import settings

from agent.training.backend import start_tensorflow
from tests.helpers import train_here

start_tensorflow("cpu", threads=2, groups=2)  # as the product does, before any test imports it

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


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
