"""A user's own learner: its settings, its state, its mistakes, and who may have it imported."""

import json

import pytest

import tests.plugins
from agent import api, plugins
from agent.errors import BadInput, RunFailure
from agent.storage.container import read_tree, write_tree
from agent.storage.logs import steps_logged
from tests.helpers import (
    ONE_THREAD,
    command_here,
    configure,
    flags,
    latest,
    learner_for,
    outcome,
    rows,
    snapshot,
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


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    "own",
    [{"alg": "tests.plugins:Hoarder"}, {"alg": "tests.plugins:CountingDQN", "learning_starts": 20}],
)
@pytest.mark.slow
def test_its_attributes_resume_exactly(own, tmp_path):
    settings = BRIEF | own
    train_here(tmp_path / "calm", **settings)
    for stop_after in (30, 70, 140):
        train_here(tmp_path / "paused", stop_after=stop_after, **settings)
    assert outcome(tmp_path / "paused") == outcome(tmp_path / "calm")


def test_a_term_of_dqns_has_a_column_from_before_the_first_update(tmp_path):
    train_here(tmp_path, alg="tests.plugins:CountingDQN", learning_starts=100, **BRIEF)
    first, *_, last = rows(tmp_path / "progress.csv")
    assert (first["spread"], float(last["spread"]) > 0) == ("nan", True)


@pytest.mark.parametrize(
    ("part", "message"),
    [
        ({"alg": "tests.plugins:Stray"}, "no update will change it"),
        ({"network": "tests.plugins:dropout"}, "will not resume exactly"),
    ],
)
def test_what_would_go_wrong_in_silence_gets_a_warning(part, message, tmp_path):
    with pytest.warns(UserWarning, match=message) as caught:
        train_here(tmp_path, **part, **BRIEF | {"num_timesteps": 10})
    assert len({str(warning.message) for warning in caught}) == 1


@pytest.mark.parametrize(
    ("name", "attribute"), [("Unsaved", "self.seen"), ("UnsavedLater", "self.normalise")]
)
def test_state_that_cannot_be_saved_is_refused_by_the_first_update(name, attribute, tmp_path):
    line = flags(alg=f"tests.plugins:{name}", log_path=tmp_path, **BRIEF)
    result = command_here("train", *line)
    assert (result.returncode, attribute in result.stderr) == (2, True)
    assert steps_logged(tmp_path) == 0


def test_random_search_keeps_a_subclasss_attributes_too(tmp_path):
    first, second = (learner_for(alg="ars", env="CartPole-v1") for _ in range(2))
    first.visits, first._seen = 7, {(1, "a"), 2}
    write_tree(tmp_path / "state", first.get_state())
    second.set_state(read_tree(tmp_path / "state")[0])
    assert (second.visits, second._seen) == (7, {(1, "a"), 2})


def test_a_misspelt_default_is_refused():
    with pytest.raises(TypeError, match=r"nstep is no inherited setting.*nsteps"):

        class Settings(api.A2C.Settings):
            nstep = 32


def test_arithmetic_that_a_layer_cannot_do_names_the_way_out(tmp_path):
    with pytest.raises(BadInput, match=r"use nn\.tensorflow"):
        train_here(tmp_path, network="tests.plugins:one_minus", **BRIEF)


def test_an_edited_network_is_not_called_a_damaged_checkpoint(tmp_path, monkeypatch):
    train_here(tmp_path, network="tests.plugins:swish", stop_after=10, **BRIEF)
    before = snapshot(tmp_path)
    monkeypatch.setattr(tests.plugins, "swish", tests.plugins.vectors)
    with pytest.raises(BadInput, match="swish no longer builds the layers"):
        train_here(tmp_path, network="tests.plugins:swish", **BRIEF)
    assert snapshot(tmp_path) == before


def test_a_result_keeps_its_network_when_another_takes_the_name(tmp_path):
    def train(units):
        def net(nn, x):
            return nn.dense(x, units)

        return api.learn(network=net, log_path=tmp_path / str(units), **BRIEF)

    narrow, wide = train(3), train(5)
    for result in (narrow, wide, narrow):
        assert result.evaluate(episodes=1)["mean"] >= 8  # the pole cannot fall sooner
    assert wide.policy.act([[0.0] * 4]).actions.shape == (1,)


@pytest.mark.parametrize(
    ("name", "kind", "message"),
    [
        ("Detached", RunFailure, "Detached failed(.|\n)*does not depend on the network"),
        ("Bare", RunFailure, 'a dictionary of tensors, one of them "loss"'),
        ("Misspelt", RunFailure, r'plugins.py", line \d+, in loss\n.*output.valeus'),
        ("Unready", BadInput, r"in setup\n.*no such part"),
        ("Bloated", RunFailure, "over 4 MB of single values"),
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
            assert f"--alg {ALG}" in refused.stderr
            assert f"--network {NETWORK}" in refused.stderr
    assert "--network" in as_a_new_process("evaluate", "--checkpoint", run, "--alg", ALG).stderr
    assert as_a_new_process("evaluate", "--checkpoint", run, "--episodes=1", *both).returncode == 0
    again = ("--config", run / "config.toml", "--log_path", tmp_path / "again", *both)
    assert as_a_new_process("train", *again).returncode == 0
    assert latest(tmp_path / "again").weights_sha256() == latest(run).weights_sha256()
    refused = as_a_new_process("export", "--checkpoint", run, "--out", tmp_path / "p.onnx", *both)
    assert (refused.returncode, "no form in ONNX" in refused.stderr) == (2, True)
    assert not (tmp_path / "p.onnx").exists()
