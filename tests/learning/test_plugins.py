"""A user's own learner: its settings, its state, its mistakes, and who may have it imported."""

import json

import pytest

from envs import plugins
from envs.errors import BadInput, RunFailure
from tests.helpers import (
    ONE_THREAD,
    command_here,
    configure,
    flags,
    latest,
    outcome,
    rows,
    train_here,
)

BRIEF = {"env": "CartPole-v1", "num_env": 2, "num_timesteps": 140, "log_interval": 1, **ONE_THREAD}
ALG, NETWORK = "tests.plugins:RewardPrediction", "tests.plugins:learned_slope"


def test_its_settings_are_flags_with_their_own_types_defaults_and_limits():
    config, _ = configure(alg=ALG, horizon="0.25", ent_coef=0.5)
    assert (config.horizon, config.nsteps, config.reward_coef, config.ent_coef) == (0.25, 7, 2, 0.5)
    assert (
        "weight of predicting the reward"
        in command_here("train", "--alg", ALG, "--helpfull").stdout
    )
    refused = command_here("train", f"--alg={ALG}", "--reward_coef", 11)
    assert (refused.returncode, "the limits are 0 to 10" in refused.stderr) == (2, True)
    assert "unknown flag --reward_coef" in command_here("train", "--reward_coef", 1).stderr


def test_a_loss_term_of_its_own_is_descended(tmp_path):
    train_here(tmp_path, alg=ALG, **BRIEF | {"num_timesteps": 700, "lr": 0.01, "optimizer": "adam"})
    errors = [float(row["error"]) for row in rows(tmp_path / "progress.csv")]
    assert errors[-1] < 0.1 * errors[0]


def test_its_attributes_resume_exactly(tmp_path):
    settings = BRIEF | {"alg": "tests.plugins:Hoarder"}
    train_here(tmp_path / "calm", **settings)
    for stop_after in (30, 70, 140):
        train_here(tmp_path / "paused", stop_after=stop_after, **settings)
    assert outcome(tmp_path / "paused") == outcome(tmp_path / "calm")


@pytest.mark.parametrize(
    ("name", "kind", "message"),
    [
        ("Detached", RunFailure, "Detached failed(.|\n)*does not depend on the network"),
        ("Bare", RunFailure, 'a dictionary of tensors, one of them "loss"'),
        ("Misspelt", RunFailure, r'plugins.py", line \d+, in loss\n.*output.valeus'),
        ("Unready", BadInput, r"in setup\n.*no such part"),
        ("Listed", BadInput, "widths must be a bool, int, float or str"),
        ("swish", BadInput, "is not a learner"),
    ],
)
def test_a_mistake_is_named(name, kind, message, tmp_path):
    with pytest.raises(kind, match=message):
        train_here(tmp_path, alg=f"tests.plugins:{name}", **BRIEF)


def test_a_wrong_shape_from_tensorflow_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(BadInput, match=r"shape \(8,\) for each observation, and gave \(2,\)"):
        train_here(tmp_path / "run", network="tests.plugins:misshapen", **BRIEF)
    assert not (tmp_path / "run").exists()


def test_a_file_alone_never_has_code_imported(tmp_path, monkeypatch):
    run, both = tmp_path / "run", flags(alg=ALG, network=NETWORK)
    train_here(run, alg=ALG, network=NETWORK, reward_coef=3, **BRIEF)
    assert (latest(run).policy["weights"]["weight1"] != pytest.approx(0.2)) is True

    def as_a_new_process(*arguments):
        monkeypatch.setattr(plugins, "_named", set())
        return command_here(*arguments)

    with monkeypatch.context() as forbidding:
        forbidding.setattr(plugins, "import_module", pytest.fail)
        assert json.loads(as_a_new_process("inspect", run).stdout)["config"]["reward_coef"] == 3
        for words in (
            ("evaluate", "--checkpoint", run),
            ("export", "--checkpoint", run, "--out", tmp_path / "saved"),
            ("train", "--config", run / "config.toml", "--log_path", tmp_path / "again"),
        ):
            refused = as_a_new_process(*words)
            assert (refused.returncode, "If you trust it" in refused.stderr) == (2, True)
    assert "--network" in as_a_new_process("evaluate", "--checkpoint", run, "--alg", ALG).stderr
    assert as_a_new_process("evaluate", "--checkpoint", run, "--episodes=1", *both).returncode == 0
    again = ("--config", run / "config.toml", "--log_path", tmp_path / "again", *both)
    assert as_a_new_process("train", *again).returncode == 0
    assert latest(tmp_path / "again").weights_sha256() == latest(run).weights_sha256()
    refused = as_a_new_process("export", "--checkpoint", run, "--out", tmp_path / "p.onnx", *both)
    assert (refused.returncode, "no form in ONNX" in refused.stderr) == (2, True)
    assert not (tmp_path / "p.onnx").exists()
