"""examples/cloning.py teaches what was recorded, or refuses."""

import importlib.util

import minari
import numpy as np
import pytest

from agent import api
from agent.seeds import Stream, derive_seed
from tests.helpers import ROOT, command_here, configure, flags, train_here

specification = importlib.util.spec_from_file_location("cloning", ROOT / "examples/cloning.py")
cloning = importlib.util.module_from_spec(specification)
specification.loader.exec_module(cloning)


@pytest.fixture(scope="module", autouse=True)
def datasets(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MINARI_DATASETS_PATH", str(tmp_path_factory.mktemp("sets")))
        patch.syspath_prepend(ROOT / "examples")
        for game, more in (("breakout", ["--random_share=1"]), ("boxing", ["--color"])):
            line = [f"--checkpoint=pretrained:{game}", "--max_frames=400", "--frame_size=42", *more]
            assert command_here("record", f"--dataset={game}-v0", *line).returncode == 0
        yield


def test_actions_are_matched_by_name():
    names = configure(env="Breakout", full_action_space=True)[1].action_names
    _, taught = cloning.read_steps("breakout-v0", 4, names)
    recorded = minari.load_dataset("breakout-v0")[0].actions
    assert set(zip(recorded, taught, strict=True)) == {(0, 0), (1, 1), (2, 3), (3, 4)}


@pytest.mark.parametrize("game", ["breakout", "boxing"])
def test_the_clone_is_shown_what_an_agent_sees(game):
    spaces = api.load_policy(f"pretrained:{game}")._checkpoint.spaces
    stacks, actions = cloning.read_steps(f"{game}-v0", spaces.depth, spaces.action_names)
    with api.make_env(f"pretrained:{game}", max_frames=400) as env:
        seen = [env.reset(seed=derive_seed(0, Stream.EVALUATION_EPISODES, 0))[0]]
        seen += [env.step(action)[0] for action in actions[:-1]]
    np.testing.assert_array_equal(stacks, seen)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("--env=Pong --dataset=boxing-v0", "the data set has env Boxing, and this run Pong"),
        ("--env=Breakout --dataset=breakout-v0 --frame_skip=2", "has frame_skip 4"),
        ("--env=Breakout --dataset=breakout-v0 --color", "Record it with --frame_size 42 --color"),
        ("--env=Breakout --dataset=absent-v0", "there is no data set 'absent-v0'"),
    ],
)
def test_a_data_set_that_shows_something_else_is_refused(line, words, tmp_path):
    clone = ["--preset=fast", "--alg=cloning:Cloning", "--num_timesteps=1"]
    result = command_here("train", *clone, *line.split(), f"--log_path={tmp_path / 'run'}")
    assert (result.returncode, words in result.stderr) == (2, True), result.stderr


def test_observations_that_the_teachers_statistics_scaled_are_refused(tmp_path):
    game = {"env": "CartPole-v1", "wrapper": "gymnasium.wrappers:NormalizeObservation"}
    train_here(tmp_path / "run", **game, alg="ars", directions=2, workers=1, num_timesteps=1)
    line = [*flags(**game), "--dataset=scaled-v0"]
    assert command_here("record", *line, "--checkpoint", tmp_path / "run").returncode == 0
    clone = flags(alg="cloning:Cloning", num_timesteps=1, log_path=tmp_path / "clone")
    result = command_here("train", *line, *clone)
    assert (result.returncode, "whose state a clone lacks" in result.stderr) == (2, True)
