"""The games' settings, from the flags to a run's files and its evaluation."""

import json
import shutil
import sys

import pytest

from agent.config.game import GameSettings, describe_game
from agent.errors import BadInput
from agent.storage.migrations import migrate_saved
from agent.training.starting import read_request
from tests.helpers import ROOT, command_here, configure, latest, outcome, rows, train_here

RULES = ("sticky", "noop_max", "fire_reset", "terminal_on_life_loss", "full_action_space")


def evaluate(*arguments):
    result = command_here("evaluate", "--episodes=1", "--json", *arguments)
    return (result.returncode, result.stderr) if result.returncode else json.loads(result.stdout)


@pytest.mark.parametrize(
    ("protocol", "rules", "skip", "cap", "budget"),
    [
        ("baselines", [0, 30, True, True, False], 4, 108_000, 10**7),
        ("machado", [0.25, 0, False, False, True], 5, 18_000, 10**7),
        ("dopamine", [0.25, 0, False, False, False], 4, 108_000, 10**7),
        ("atari100k", [0, 30, False, True, False], 4, 108_000, 100_000),
    ],
)
def test_protocols(protocol, rules, skip, cap, budget):
    config, _ = configure(env="ALE/Pong-v5", protocol=protocol)
    assert [getattr(config, name) for name in RULES] == rules
    assert (config.frame_skip, config.max_frames, config.num_timesteps) == (skip, cap, budget)


def test_single_settings_are_above_a_protocol_and_flags_above_a_file(tmp_path):
    file = tmp_path / "settings.toml"
    file.write_text('env = "Pong-ram-v4"\nprotocol = "machado"\nframe_skip = 3\n')
    config, spaces = read_request({"noop_max": 7}, file).resolve()
    assert (config.sticky, config.frame_skip, config.noop_max) == (0.25, 3, 7)
    assert spaces.observation_shape == (128,)
    config, _ = read_request({"env": "Pong", "protocol": "dopamine"}, file).resolve()
    assert (config.frame_skip, config.full_action_space, config.ram) == (4, False, False)


def test_the_layout_is_settled_before_it_is_saved():
    def settled(*more, **settings):
        game, spaces = describe_game(GameSettings(**settings), *more)
        return game.observation_layout, game.frame_stack, spaces.observation_shape

    stack = "tests.odd_envs:OwnStack-v0"
    assert settled(env=stack, observation_layout="auto") == ("stack_first", 2, (84, 84, 2))
    config, spaces = configure(env=stack, alg="ars")
    assert (config.frame_stack, spaces.observation_shape) == (4, (512,))
    assert settled() == (None, 4, (84, 84, 4))
    with pytest.raises(BadInput, match="stacks 2 frames itself"):
        settled(["frame_stack"], env=stack)
    with pytest.raises(BadInput, match="only under a --wrapper"):
        settled(observation_layout="vector")
    config, _ = configure(env="tests.odd_envs:Small-v0")
    assert (config.observation_layout, config.network) == ("channels_first", "cnn")
    assert configure(env="tests.odd_envs:Small-v0", alg="ars")[0].observation_layout == "vector"


def test_settings_of_the_first_release_keep_their_meaning():
    def layout(**saved):
        return migrate_saved({"max_frames": 9, **saved}).get("observation_layout")

    assert (layout(), layout(frame_size=84), layout(sticky=0)) == ("vector", "channels_last", None)


@pytest.mark.slow
def test_a_flattened_image_of_the_first_release_is_still_evaluated(tmp_path):
    run = shutil.copytree(ROOT / "tests/fixtures/run_v1_flattened", tmp_path / "run")
    report = evaluate("--checkpoint", run, "--env=tests.odd_envs:Small-v0")
    assert report["lengths"] == [7]


def test_a_wrapped_run_logs_raw_scores_resumes_and_imports_only_what_is_named(
    tmp_path, monkeypatch
):
    (tmp_path / "my_shaping.py").write_text("from tests.envs.wrappers import bonus\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    line = ["train", "--alg=ars", "--env=CartPole-v1", "--directions=2", "--workers=1"]
    line += ["--wrapper=my_shaping:bonus", "--num_timesteps=200", "--log_path"]
    for rest in (["whole"], ["paused", "--stop_after=1"], ["paused"]):
        assert command_here(*line, *rest).returncode == 0
    assert outcome(tmp_path / "paused") == outcome(tmp_path / "whole")
    games = rows(tmp_path / "whole/0.monitor.csv")
    assert games
    assert all(float(game["r"]) == int(game["l"]) for game in games)

    del sys.modules["my_shaping"]
    status, message = evaluate("--checkpoint=whole")
    assert (status, "my_shaping" in sys.modules) == (2, False)
    assert "name it with --wrapper" in message
    report = evaluate("--checkpoint=whole", "--wrapper=my_shaping:bonus")
    assert report["scores"] == report["lengths"]


def test_evaluation_under_another_protocol_and_mode(tmp_path):
    line = ["train", "--alg=ars", "--env=Breakout", "--directions=1", "--workers=1", "--mode=4"]
    assert (
        command_here(
            *line, "--max_frames=40", "--num_timesteps=1", "--log_path", tmp_path
        ).returncode
        == 0
    )
    changes = ["--protocol=machado", "--max_frames=50", "--difficulty=1"]
    report = evaluate("--checkpoint", tmp_path, *changes)
    expected = {"mode": 4, "difficulty": 1, "sticky": 0.25, "full_action_space": False}
    assert report["protocol"].items() >= expected.items()
    assert report["lengths"] == [10]  # of five frames, with no no-ops
    status, message = evaluate("--checkpoint", tmp_path, "--mode=1")
    assert status == 2
    assert "Breakout has no mode 1; it has 0, 4, 8" in message


@pytest.mark.slow
def test_dqn_on_stacked_frames_under_a_wrapper_resumes_exactly_with_its_info(tmp_path):
    settings = {
        "env": "tests.odd_envs:OwnStack-v0",
        "wrapper": "tests.envs.wrappers:bonus,gymnasium.wrappers:RecordEpisodeStatistics",
        "log_info": "episode.l",
        "alg": "dqn",
        "network": "linear",
        "frame_size": 16,
        "learning_starts": 8,
        "num_timesteps": 96,
        "log_interval": 1,
    }
    train_here(tmp_path / "whole", **settings)
    train_here(tmp_path / "paused", **settings, stop_after=30)
    assert latest(tmp_path / "paused").agent_steps < 96
    train_here(tmp_path / "paused", **settings)
    assert outcome(tmp_path / "paused") == outcome(tmp_path / "whole")
    logged = {row["info_episode.l"] for row in rows(tmp_path / "whole/progress.csv")}
    assert logged == {"nan", "7"}
    assert latest(tmp_path / "whole").spaces.observation_shape == (16, 16, 2)
