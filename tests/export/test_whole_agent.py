"""What `export` writes holds all that the agent saw its game through."""

import json
import resource

import gymnasium
import numpy as np
import onnxruntime
import pytest

from agent import api
from tests.export.test_export import run_exports
from tests.helpers import command, command_here, finish, flags, latest, snapshot, start, train_here

NORMALIZE = "gymnasium.wrappers:NormalizeObservation"
BOTH = f"{NORMALIZE},gymnasium.wrappers:NormalizeReward"
ARS = {"alg": "ars", "env": "CartPole-v1", "directions": 2, "workers": 1, "num_timesteps": 300}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    train_here(path := tmp_path_factory.mktemp("run"), **ARS, wrapper=BOTH)
    return path


def first_observations(env):
    return np.array([env.reset(seed=seed)[0] for seed in range(20)])


def metadata_of(path):
    properties = onnxruntime.InferenceSession(path).get_modelmeta().custom_metadata_map
    return {name: json.loads(text) for name, text in properties.items()}


@pytest.mark.parametrize(
    "game",
    [{"env": "CartPole-v1", "wrapper": BOTH}, {"env": "tests.envs.wrappers:normalized_twice"}],
)
def test_a_model_normalises_observations_itself(game, tmp_path):
    run = tmp_path / "run"
    train_here(run, **game, num_env=1, workers=1, num_timesteps=50)
    wrappers = BOTH.split(",") * ("wrapper" in game)
    seen = first_observations(api.make_env(run, env=game["env"], wrappers=wrappers))
    expected = api.load_policy(run).act(seen)
    raw = first_observations(gymnasium.make("CartPole-v1"))
    assert abs(raw - seen).max() > 0.05
    for outputs, metadata in run_exports(latest(run), tmp_path, observations=raw):
        np.testing.assert_allclose(outputs["value"], expected.values, atol=1e-5)
        assert metadata["wrapper_in_model"] == "NormalizeObservation"
        assert "wrappers_left_out" not in metadata


def test_gymnasiums_normalisers_need_no_naming(run, tmp_path):
    result = command_here("export", "--checkpoint", run, "--out", tmp_path / "p.onnx")
    assert (result.returncode, result.stderr) == (0, "")
    assert "The model applies NormalizeObservation itself" in result.stdout


@pytest.mark.parametrize("clipped_last", [False, True])
def test_only_the_last_change_to_an_observation_moves_into_the_model(clipped_last, tmp_path):
    own = "tests.envs.wrappers:clipped"
    names = [NORMALIZE, own] if clipped_last else [own, NORMALIZE]
    train_here(tmp_path / "run", **ARS, wrapper=",".join(names))
    line = ["export", "--checkpoint", tmp_path / "run", "--out", tmp_path / "p.onnx"]
    unnamed = command_here(*line)
    assert (unnamed.returncode, "name it with --wrapper" in unnamed.stderr) == (2, True)
    assert "lacks the game's wrappers" in command_here(*line, "--wrapper", ",".join(names)).stderr
    metadata = metadata_of(tmp_path / "p.onnx")
    assert metadata["wrappers_left_out"]["names"] == (names if clipped_last else [own])
    assert ("NormalizeObservation" in metadata["wrappers_left_out"]["state"]) == clipped_last
    assert ("wrapper_in_model" in metadata) != clipped_last


def test_an_agent_file_plays_and_trains_on_as_its_run_does(run, tmp_path):
    file = tmp_path / "new/friend.safetensors"
    assert command_here("export", "--checkpoint", run, "--out", file).returncode == 0
    assert latest(file).training is None
    results = []
    for number, source in enumerate((run, file)):
        line = ["evaluate", "--checkpoint", source, "--wrapper", BOTH, "--episodes=3", "--json"]
        train_here(more := tmp_path / str(number), **ARS, wrapper=BOTH, load_path=str(source))
        scores = json.loads(command_here(*line, "--num_env=1").stdout)["scores"]
        results.append((scores, latest(more).weights_sha256(), latest(more).wrapper_state))
    assert results[0] == results[1]


def test_it_never_replaces_an_agent(run):
    before = snapshot(run)
    result = command_here("export", "--checkpoint=pretrained:pong", "--out", latest(run).path)
    assert (result.returncode, "give another --out" in result.stderr) == (2, True)
    assert snapshot(run) == before


def test_a_format_that_it_does_not_write_is_refused(run, tmp_path):
    result = command_here("export", "--checkpoint", run, "--out", tmp_path / "model.pt")
    assert (result.returncode, "writes no .pt files" in result.stderr) == (2, True)
    assert not any(tmp_path.iterdir())


def test_the_remains_of_a_killed_export_do_not_stop_the_next(tmp_path):
    (tmp_path / ".model.partial/assets.extra").mkdir(parents=True)
    result = command_here("export", "--checkpoint=pretrained:pong", "--out", tmp_path / "model")
    assert result.returncode == 0, result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


@pytest.mark.slow
def test_a_saved_model_on_a_full_disk_is_a_plain_failure(tmp_path):
    process = start("export", "--checkpoint=pretrained:pong", "--out", tmp_path / "model")
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (100_000, 100_000))
    result = finish(process)
    assert (result.returncode, "Traceback" in result.stderr) == (1, False)
    assert "The disk or quota is full" in result.stderr
    assert not any(tmp_path.iterdir())


def test_export_and_record_notice_changed_code(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "sets"))
    (part := tmp_path / "exported_part.py").write_text("def plain(env):\n    return env\n")
    wrapper = "--wrapper=exported_part:plain"
    assert command("train", *flags(**ARS), wrapper, "--log_path=run").returncode == 0
    assert command_here("export", "--checkpoint=run", "--out=a.safetensors").returncode == 0
    part.write_text("def plain(env):\n    return env.env\n")
    for line in (["export", "--out=a.onnx"], ["record", wrapper, "--dataset=a-v0"]):
        refused = command_here(*line, "--checkpoint=a.safetensors")
        assert (refused.returncode, "trained with other code" in refused.stderr) == (2, True)
    allowed = command_here("export", "--checkpoint=run", "--out=a.onnx", "--allow_code_change")
    assert allowed.returncode == 0
