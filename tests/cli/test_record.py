"""Data sets, read back by the real Minari."""

import json
import resource

import minari
import numpy as np
import pytest

from agent import api
from agent.seeds import Stream, derive_seed
from tests.helpers import command, command_here, finish, snapshot, start, train_here, wait_for

AGENT = ["--checkpoint=pretrained:Qbert", "--max_frames=1400", "--episodes=2"]
ARS = {"alg": "ars", "directions": 2, "num_timesteps": 1, "workers": 1}


@pytest.fixture(autouse=True)
def datasets(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))


@pytest.fixture(scope="module")
def cartpole(tmp_path_factory):
    train_here(run := tmp_path_factory.mktemp("cartpole"), env="CartPole-v1", **ARS)
    return f"--checkpoint={run}"


def whole_games(name):
    """How many the data set has. Each must end once, on its last step."""
    dataset = minari.load_dataset(name)
    for game in dataset:
        ends = np.flatnonzero(game.terminations | game.truncations).tolist()
        assert ends == [len(game.actions) - 1] == [len(game.observations) - 2]
    assert dataset.total_steps == sum(len(game.actions) for game in dataset)
    return len(dataset)


def record(*flags, name="qbert/test-v0"):
    result = command_here("record", f"--dataset={name}", *flags)
    assert result.returncode == 0, result.stderr
    return minari.load_dataset(name)


def test_it_holds_the_games_that_evaluate_plays_without_loss(tmp_path):
    dataset = record(*AGENT, "--frame_size=0", "--color")
    report = json.loads(command_here("evaluate", *AGENT, "--num_env=1", "--json").stdout)
    assert [game.rewards.sum() for game in dataset] == report["scores"]
    assert dataset.total_steps == sum(len(game.actions) for game in dataset) > 500
    assert dataset.storage.metadata["protocol"]["max_frames"] == 1400
    game = dataset[1]
    assert game.rewards.max() >= 25  # unclipped
    assert np.flatnonzero(game.truncations).tolist() == [len(game.actions) - 1]
    assert not game.terminations.any()
    env = api.make_env("pretrained:Qbert", render_mode="rgb_array", max_frames=1400)
    env.reset(seed=derive_seed(0, Stream.EVALUATION_EPISODES, 1))
    for frame, action in zip(game.observations, [*game.actions, None], strict=True):
        np.testing.assert_array_equal(frame, env.render())
        if action is not None:
            env.step(action)

    before = snapshot(tmp_path)
    again = command_here("record", "--dataset=qbert/test-v0", *AGENT)
    assert (again.returncode, "is already in" in again.stderr) == (2, True)
    assert snapshot(tmp_path) == before


def test_random_actions_lower_the_score_and_a_lost_game_terminates():
    game = record(AGENT[0], "--random_share=1", "--frame_size=20")[0]
    assert game.observations.shape[1:] == (20, 20)
    assert game.rewards.sum() < 1500
    assert np.flatnonzero(game.terminations).tolist() == [len(game.actions) - 1]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        *((name, "is no Minari id") for name in ("no version", "../up-v0", "pong", "ab//cd/x-v0")),
        ("data/pong-v0", "a folder named data"),
        ("pong/data/mine-v0", "a folder named data"),
        ("pong/n1-v0/inner-v0", "a folder named n1-v0"),
    ],
)
def test_a_name_that_minari_cannot_use_is_refused(name, words, tmp_path):
    result = command_here("record", f"--dataset={name}", *AGENT)
    assert (result.returncode, words in result.stderr) == (2, True)
    assert not snapshot(tmp_path)


def test_minari_lists_it_and_recovers_its_environment_and_reference_scores():
    dataset = record(*AGENT, "--max_frames=500", "--sticky=0.25", name="ab/cd/qbert-v0")
    assert list(minari.list_local_datasets()) == ["ab/cd/qbert-v0"]
    assert minari.get_normalized_score(dataset, np.array([163.9, 13455])).tolist() == [0, 1]
    game, (facts,) = dataset[1], dataset.storage.get_episode_metadata([1])
    with dataset.recover_environment() as env:
        first, _ = env.reset(seed=int(facts["seed"]))
        frames, rewards, _, capped, _ = zip(*map(env.step, game.actions), strict=True)
    np.testing.assert_array_equal([first, *frames], game.observations)
    assert (list(rewards), list(capped)) == (game.rewards.tolist(), game.truncations.tolist())
    assert max(rewards) >= 25  # unclipped


def test_minari_can_combine_data_sets(cartpole):
    parts = [record(cartpole, "--episodes=2", f"--seed={n}", name=f"part-v{n}") for n in (0, 1)]
    minari.combine_datasets(parts, "both-v0")
    for number in (0, 1):
        minari.delete_dataset(f"part-v{number}")
    assert whole_games("both-v0") == 4


def test_grey_frames_are_those_that_a_grey_agent_sees(tmp_path):
    """AirRaid's grey is not the luma of its colours."""
    settings = {"env": "AirRaid", "network": "cnn_compact", "frame_size": 42, "max_frames": 100}
    train_here(tmp_path / ".run", **settings, num_env=1, workers=1, num_timesteps=1)
    game = record(f"--checkpoint={tmp_path / '.run'}", "--frame_size=42")[0]
    with api.make_env(tmp_path / ".run") as env:
        seen = [env.reset(seed=derive_seed(0, Stream.EVALUATION_EPISODES, 0))[0]]
        seen += [env.step(action)[0] for action in game.actions]
    np.testing.assert_array_equal(np.array(seen)[..., -1], game.observations)


def test_the_games_before_one_that_fails_are_kept(tmp_path):
    game = "tests.odd_envs:BreaksAfter151Games"
    train_here(tmp_path / ".run", env=game, **ARS)
    line = [f"--checkpoint={tmp_path / '.run'}", f"--env={game}", "--episodes=200"]
    assert command_here("record", "--dataset=broken-v0", *line).returncode == 1
    assert whole_games("broken-v0") == 151  # by then they are stored in pairs


@pytest.mark.slow
def test_a_killed_recording_leaves_whole_games(cartpole, tmp_path):
    process = start("record", "--dataset=killed-v0", cartpole, "--episodes=1000000")
    try:
        wait_for((tmp_path / "killed-v0/data/episodes_from_3.hdf5").exists)
    finally:
        process.kill()
        finish(process)
    assert whole_games("killed-v0") >= 3


@pytest.mark.slow
@pytest.mark.parametrize(("room", "listed"), [(5_000, []), (18_000, ["full-v0"])])
def test_a_full_disk_leaves_whole_games_or_the_id_free(room, listed, cartpole, tmp_path):
    process = start("record", "--dataset=full-v0", cartpole, "--episodes=1000000")
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (room, room))
    result = finish(process)
    assert (result.returncode, "File too large" in result.stderr) == (1, True)
    assert [path.name for path in tmp_path.iterdir()] == listed
    if listed:
        assert f"The data set is intact, with {whole_games('full-v0')} episodes" in result.stderr


@pytest.mark.parametrize(("game", "actions"), [("Backgammon", 18), ("Breakout", 4)])
def test_a_resting_person_presses_nothing(game, actions, monkeypatch):
    class Resting:
        """In place of the window."""

        def __init__(self, scenes, step_seconds):
            self.close = lambda: None

        def show(self, view):
            assert view.picture.shape[2] == 3

    for name in ("record", "play"):
        monkeypatch.setattr(f"agent.cli.{name}.PlayerViewer", Resting)
    line = [f"--env={game}", "--max_frames=100"]
    dataset = record(*line)
    names = dataset.storage.metadata["action_names"]
    assert ({names[action] for action in dataset[0].actions}, len(names)) == ({"NOOP"}, actions)
    assert "  you" in command_here("play", *line).stdout


@pytest.mark.parametrize("line", [["play"], ["record", "--dataset=mine-v0"]])
def test_a_person_without_a_display_is_told(line, tmp_path):
    result = command(*line, "--env=Pong", environment={"DISPLAY": "", "WAYLAND_DISPLAY": ""})
    assert (result.returncode, "playing needs a window" in result.stderr) == (2, True)
    assert not snapshot(tmp_path)


@pytest.mark.slow
def test_it_ends_with_nothing_but_its_result():
    result = command("record", "--dataset=quiet-v0", AGENT[0], "--max_frames=100")
    assert (result.returncode, "leaked" in result.stderr) == (0, False)
    assert result.stdout.startswith("Wrote 1 episode, ")
