import errno
import os
import shutil

import pytest

from agent.config.learners import ALGORITHMS
from agent.errors import BadInput, RunFailure
from agent.signals import StopSignals
from agent.storage.finding import choose_checkpoint, list_checkpoints
from agent.training.run import StopReason
from agent.training.starting import read_request
from agent.training.trainer import train
from tests.helpers import configure, latest, outcome, rows, snapshot, train_here

# Sticky actions, lost lives, capped games and an emulator state that does not round-trip.
QBERT = {
    "env": "ALE/Qbert-v5",
    "network": "cnn_compact",
    "frame_size": 32,
    "max_frames": 900,
    "standardize_observations": True,
    "observation_warmup": 40,
    "flicker": 0.1,
    "num_env": 4,
    "nsteps": 16,
    "num_timesteps": 1900,
    "log_interval": 4,
}
# So that every part of a learner's state is in use within those few steps.
BUSY = {
    "ppo": {
        "network": "cnn_fast",
        "soap": True,
        "soap_interval": 20,
        "standardize_values": True,
        "anneal_entropy": True,
    },
    "dqn": {
        "buffer_size": 600,
        "learning_starts": 200,
        "train_freq": 32,
        "return_steps": 3,
        "target_network_update_freq": 300,
    },
    "feudal": {"horizon": 3, "latent_size": 16, "decoder": True, "goal_noise": 0.3},
    "ars": {"network": "mlp", "directions": 1, "population": 2, "optimizer": "adam"}
    | {"max_frames": 360, "log_interval": 1},
}
BUSY["rainbow"] = BUSY["dqn"] | {"network": "conv_der", "hiddens": "16"}
CARTPOLE = {"env": "CartPole-v1", "num_env": 4, "num_timesteps": 400, "log_interval": 3}


def contract_settings(alg):
    """As much of QBERT as applies to the learner."""
    published, spaces = configure(alg=alg, env=QBERT["env"])
    shared = {name: value for name, value in QBERT.items() if published.uses(name, spaces.pixels)}
    return shared | BUSY.get(alg, {}) | {"alg": alg}


@pytest.mark.parametrize(
    "alg",
    [alg if alg == "a2c" else pytest.param(alg, marks=pytest.mark.slow) for alg in ALGORITHMS],
)
def test_the_resume_contract(alg, tmp_path):
    """Every learner in the name table: stopped twice, with other workers, it is the same run."""
    settings, broken = contract_settings(alg), tmp_path / "broken"
    train_here(tmp_path / "straight", workers=2, **settings)
    assert (
        train_here(broken, workers=1, stop_after=850, **settings).stop_reason is StopReason.PAUSED
    )
    train_here(broken, workers=3, stop_after=1500, **settings)
    latest(broken).path.unlink()  # as if killed: the logs are now ahead of the last checkpoint
    train_here(broken, workers=4, **settings)
    expected = outcome(tmp_path / "straight")
    assert outcome(broken) == expected
    assert len(expected["0.monitor.csv"]) >= 8


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings", [{"network": "lstm"}, {"alg": "meta", "meta_tasks": "Toy/Corridor-v0", "nsteps": 5}]
)
def test_recurrent_state_and_companions_are_resumed(settings, tmp_path):
    train_here(tmp_path / "straight", **settings, **CARTPOLE)
    for stop_after in (100, 400):
        train_here(tmp_path / "broken", stop_after=stop_after, **settings, **CARTPOLE)
    assert outcome(tmp_path / "broken") == outcome(tmp_path / "straight")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    path = tmp_path_factory.mktemp("finished")
    train_here(path, save_interval=2, **CARTPOLE)
    return path


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def test_another_seed_is_another_run(run, tmp_path):
    train_here(tmp_path / "other", seed=1, **CARTPOLE)
    assert latest(tmp_path / "other").weights_sha256() != latest(run).weights_sha256()


def test_config_toml_repeats_the_run(run, tmp_path):
    train(read_request({"log_path": str(tmp_path / "again")}, run / "config.toml"), StopSignals())
    assert outcome(tmp_path / "again") == outcome(run)


def test_a_finished_run_is_left_alone(run):
    before = snapshot(run)
    result = train_here(run, **CARTPOLE)
    assert (result.stop_reason, result.trained, snapshot(run)) == (
        StopReason.FINISHED,
        False,
        before,
    )


def test_a_larger_budget_extends_the_run_and_its_schedule(run):
    assert train_here(run, **CARTPOLE | {"num_timesteps": 800}).steps == 800
    rates = {row["total_timesteps"]: row["learning_rate"] for row in rows(run / "progress.csv")}
    assert float(rates["360"]) == pytest.approx(7e-4 * (1 - 340 / 400))
    assert float(rates["420"]) == pytest.approx(7e-4 * (1 - 400 / 800))
    assert "num_timesteps = 800" in (run / "config.toml").read_text()


@pytest.mark.parametrize(
    "change", [{"lr": 0.1}, {"seed": 1}, {"num_timesteps": 200}, {"alg": "acktr"}]
)
def test_other_changes_are_refused_by_name(change, run):
    before = snapshot(run)
    with pytest.raises(BadInput, match=rf"(?s){next(iter(change))} is .*--load_path"):
        train_here(run, **CARTPOLE | change)
    assert snapshot(run) == before


def test_the_newest_few_checkpoints_and_the_best_are_kept(run):
    kept = [int(path.stem[5:]) for path in list_checkpoints(run / "checkpoints")]
    best = choose_checkpoint(str(run), "best", print)[0].agent_steps
    assert {400, 360, 320, best} <= set(kept) < set(range(120, 401, 40))


def test_resuming_past_a_damaged_checkpoint(run, finished, capsys):
    os.truncate(latest(run).path, 5000)
    train_here(run, **CARTPOLE)
    assert "Using step-000000000360.safetensors instead" in capsys.readouterr().err
    assert outcome(run) == outcome(finished)


@pytest.mark.parametrize("harm", [lambda path: os.truncate(path, 9), os.unlink])
def test_a_run_without_a_whole_checkpoint_is_never_overwritten(harm, run):
    for path in list_checkpoints(run / "checkpoints"):
        harm(path)
    before = snapshot(run)
    with pytest.raises(BadInput):
        train_here(run, **CARTPOLE)
    assert snapshot(run) == before


def test_save_path_and_load_path(run, tmp_path):
    agent = tmp_path / "agents" / "cartpole"
    train_here(run, save_path=str(agent), **CARTPOLE)
    train_here(tmp_path / "new", load_path=str(agent), lr=0, seed=5, **CARTPOLE)
    assert latest(agent).training is None
    assert latest(tmp_path / "new").weights_sha256() == latest(run).weights_sha256()
    with pytest.raises(BadInput, match="needs --network mlp"):
        train_here(tmp_path / "unfit", load_path=str(agent), network="lstm", **CARTPOLE)
    (notes := tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(BadInput, match="not a saved agent"):
        train_here(tmp_path / "unfit", save_path=str(notes), **CARTPOLE)
    assert not (tmp_path / "unfit").exists()


def test_stop_score_finishes_for_good(tmp_path):
    settings = {"env": "CartPole-v1", "stop_score": 5}
    first, second = train_here(tmp_path, **settings), train_here(tmp_path, **settings)
    assert 20 <= first.games < 36
    assert (second.stop_reason, second.trained) == (StopReason.SCORE_REACHED, False)


def test_an_environment_that_cannot_be_restored_starts_afresh_and_says_so(tmp_path, capsys):
    settings = CARTPOLE | {"env": "tests.odd_envs:Unrepeatable-v0"}
    train_here(tmp_path, stop_after=100, **settings)
    assert train_here(tmp_path, **settings).steps == 400
    assert (
        "4 environments did not repeat themselves and start fresh episodes"
        in capsys.readouterr().err
    )


def test_exploding_weights_never_reach_a_checkpoint(run, monkeypatch):
    from agent.optimizers.first_order import FirstOrder

    real_step, before = FirstOrder.step, snapshot(run / "checkpoints")
    monkeypatch.setattr(FirstOrder, "step", lambda self, g, *_: real_step(self, g, float("inf")))
    monkeypatch.setattr("agent.algorithms.learner.divergence", lambda *_: 0.0)  # it would notice
    with pytest.raises(RunFailure, match=r"diverged at step 420: policy\.weights.* not finite"):
        train_here(run, save_interval=1, **CARTPOLE | {"num_timesteps": 800})
    assert snapshot(run / "checkpoints") == before


def test_a_passing_read_error_gives_up_no_checkpoint(run, monkeypatch):
    def failing(*_):
        raise OSError(errno.EIO, "Input/output error")

    before = snapshot(run)
    monkeypatch.setattr("agent.storage.container._verify", failing)
    with pytest.raises(BadInput, match=r"400.safetensors: Input/output error\.$"):
        train_here(run, **CARTPOLE | {"num_timesteps": 800})
    assert snapshot(run) == before


def test_load_path_on_a_run_that_began_otherwise_is_refused(run):
    with pytest.raises(BadInput, match="did not start from elsewhere"):
        train_here(run, load_path="elsewhere", **CARTPOLE)
