"""A run is its own: its settings outlive presets and machines, and its files are never spoiled."""

import dataclasses
import shutil
import tomllib

import pytest

import agent
from agent.config import resolve
from agent.errors import BadInput
from agent.training.continuation import continue_run, outlived_defaults
from envs import names
from tests.helpers import (
    ROOT,
    command_here,
    configure,
    flags,
    latest,
    outcome,
    request,
    rows,
    snapshot,
    train_here,
)
from tests.storage.test_fixtures import COMMANDS

SEARCH = {"alg": "ars", "env": "CartPole-v1", "directions": 2, "num_timesteps": 600, "workers": 1}
CARTPOLE = {"env": "CartPole-v1", "num_env": 4, "num_timesteps": 200, "workers": 1}


@pytest.fixture(scope="module")
def paused(tmp_path_factory):
    path = tmp_path_factory.mktemp("paused")
    train_here(path, stop_after=200, **SEARCH)
    return path


@pytest.fixture
def run(paused, tmp_path):
    return shutil.copytree(paused, tmp_path / "run")


def upgrade(monkeypatch, preset, **changes):
    """As if a later release had changed a preset."""
    real = resolve.read_preset
    monkeypatch.setattr(
        resolve, "read_preset", lambda name: real(name) | (changes if name == preset else {})
    )


def continued(run, **settings):
    return continue_run(request(**settings), latest(run))


def test_a_changed_preset_does_not_change_a_run(run, tmp_path, monkeypatch, capsys):
    train_here(tmp_path / "straight", **SEARCH)
    upgrade(monkeypatch, "ars", lr=0.5, optimizer="adam", log_interval=7)
    train_here(run, **SEARCH)
    assert outcome(run) == outcome(tmp_path / "straight")
    assert "keeps its own settings: lr 0.02 (a new run gets 0.5), " in capsys.readouterr().err


def test_a_released_run_keeps_its_game_when_its_id_and_its_preset_change(monkeypatch):
    upgrade(monkeypatch, "fast", lr=1e-3, frame_stack=2, num_timesteps=10**7, log_interval=9)
    real = names.resolve
    monkeypatch.setattr(
        names,
        "resolve",
        lambda name: real(name)._replace(sticky=0.25) if "/" in name else real(name),
    )
    run = ROOT / "tests/fixtures/run_v1_fast"
    today, todays_spaces = configure(**COMMANDS[run.name])
    assert (today.sticky, todays_spaces.observation_shape) == (0.25, (18, 18, 2))
    resumed = continued(run, **COMMANDS[run.name])
    assert resumed.config.saved_settings(True) == latest(run).config.saved_settings(True)
    assert resumed.spaces == latest(run).spaces
    assert resumed.warnings == []
    outlived = outlived_defaults(request(**COMMANDS[run.name]), resumed)
    assert "sticky 0.0 (a new run gets 0.25)" in outlived


def test_a_setting_that_was_given_cannot_be_dropped_in_silence(run):
    with pytest.raises(BadInput, match="directions is 2, not 16"):
        continued(run, alg="ars", env="CartPole-v1", num_timesteps=600)
    extended = continued(run, alg="ars", env="CartPole-v1", directions=2).config
    assert extended.num_timesteps == configure(alg="ars", env="CartPole-v1")[0].num_timesteps


def test_another_preset_is_compared_in_full(run, monkeypatch):
    upgrade(monkeypatch, "ars", lr=0.5)
    with pytest.raises(BadInput, match=r"lr is 0\.02, not 0\.5"):
        continued(run, preset="ars", **SEARCH)


def test_a_stop_score_that_was_added_later_can_be_left_out_again(run):
    train_here(run, stop_after=latest(run).agent_steps + 1, stop_score=400, **SEARCH)
    assert latest(run).config.stop_score == 400
    assert continued(run, **SEARCH).config.stop_score is None


def test_a_checkpoint_cannot_keep_a_plug_in_that_nobody_named(run):
    checkpoint = latest(run)
    forged = dataclasses.replace(checkpoint.config, network="stranger:network")
    with pytest.raises(BadInput, match="give --network stranger:network as well"):
        continue_run(request(**SEARCH), dataclasses.replace(checkpoint, config=forged))


def test_a_run_moves_from_a_gpu_and_to_other_threads_and_groups(tmp_path, capsys):
    train_here(tmp_path, stop_after=60, threads=1, num_groups=4, **CARTPOLE)
    saved = latest(tmp_path)
    dataclasses.replace(saved, config=dataclasses.replace(saved.config, device="gpu")).write()
    for given in ({}, {"device": "gpu"}):  # its own config.toml says gpu
        config, *_, warnings = continued(tmp_path, **CARTPOLE, **given)
        assert (config.device, config.threads, config.num_groups) == ("auto", 1, 4)
        assert warnings == []
    assert "device changes from gpu to cpu" in continued(tmp_path, device="cpu", **CARTPOLE)[-1][0]

    assert train_here(tmp_path, threads=2, num_groups=1, **CARTPOLE).steps == 200
    said, config = capsys.readouterr().err, latest(tmp_path).config
    assert (config.device, config.threads, config.num_groups) == ("cpu", 2, 1)
    for change in ("device changes from gpu to cpu", "threads changes from 1 to 2", "from 4 to 1"):
        assert f"{change}, and with it the rounding" in said


def test_extending_a_run_says_which_schedules_jump(tmp_path, capsys):
    run = shutil.copytree(ROOT / "tests/fixtures/run_v1_dqn", tmp_path / "run")
    line = flags(config=run / "config.toml", log_path=run, num_timesteps=20_000, stop_after=105)
    said = command_here("train", *line, "--exploration_steps=2000").stdout
    assert "so these jump: exploration from 0.01 to 0.949." in said


def test_a_changed_log_is_refused_until_it_is_moved_away(run):
    monitor = run / "0.monitor.csv"
    monitor.write_bytes(monitor.read_bytes().replace(b"\n", b"\r"))
    before, line = snapshot(run), flags(log_path=run, **SEARCH)
    result = command_here("train", *line)
    assert (result.returncode, result.stdout, snapshot(run)) == (2, "", before)
    assert f"mv {monitor} {monitor}.changed" in result.stderr

    monitor.rename(f"{monitor}.changed")
    paused_at = latest(run).agent_steps
    assert "starts again" in command_here("train", *line).stderr
    games = rows(monitor)
    assert min(int(game["total_timesteps"]) for game in games) > paused_at

    latest(run).path.unlink()  # as if killed before the next checkpoint
    assert command_here("train", *line).stderr == ""
    assert [game["l"] for game in rows(monitor)] == [game["l"] for game in games]


def test_config_toml_is_rewritten_only_for_a_change_and_edits_are_kept(run):
    path = run / "config.toml"
    assert f"# Written by atari-agent {agent.__version__}\n" in path.read_text()
    path.write_text(annotated := path.read_text() + "# my best run\n")
    train_here(run, **SEARCH)
    assert path.read_text() == annotated

    for _ in range(2):
        budget = latest(run).agent_steps + 1
        train_here(run, **SEARCH | {"num_timesteps": budget})
        assert tomllib.loads(path.read_text())["num_timesteps"] == budget
    assert {each.name: each.read_text() for each in run.glob("config.toml.*")} == {
        "config.toml.edited-1": annotated
    }


def test_under_our_presets_a_loaded_agent_brings_its_network(tmp_path, capsys):
    donor = ROOT / "tests/fixtures/run_v1_fast"
    settings = COMMANDS[donor.name] | {"preset": "fast_a2c", "load_path": str(donor), "lr": 0}
    settings |= {"num_timesteps": 100}
    for _ in range(2):  # the same command finds its run again
        train_here(tmp_path / "new", **settings)
    assert (
        "the run has --network cnn_fast --ent_coef 0.001 --value_head scalar"
        in capsys.readouterr().err
    )
    loaded, original = (latest(run).policy["weights"] for run in (tmp_path / "new", donor))
    assert {n: w.tolist() for n, w in loaded.items()} == {
        n: w.tolist() for n, w in original.items()
    }
    with pytest.raises(BadInput, match="needs --network cnn_fast"):
        train_here(tmp_path / "typed", network="cnn_global", **settings)


def test_a_run_resumes_from_its_file_once_its_preset_is_gone(tmp_path, monkeypatch):
    settings = {"env": "CartPole-v1", "preset": "a2c_compact", "observation_warmup": 16}
    train_here(tmp_path, **settings, num_timesteps=900, stop_after=300)
    monkeypatch.setattr("agent.config.files._PRESETS", tmp_path / "none")
    done = command_here("train", "--config", tmp_path / "config.toml", "--log_path", tmp_path)
    assert (done.returncode, latest(tmp_path).agent_steps) == (0, 976)
