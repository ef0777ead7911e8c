"""Whatever starts from an agent starts from all of it."""

import re

import numpy as np
import pytest

from agent import api
from agent.config.files import preset_names
from agent.config.game import GameSettings
from agent.config.schema import settings_of
from agent.errors import BadInput
from tests.helpers import ROOT, command, flags, latest, train_here

SEARCH = {"alg": "ars", "env": "CartPole-v1", "directions": 2, "num_timesteps": 100, "workers": 1}
MIRROR = """
import gymnasium

class Mirror(gymnasium.ObservationWrapper):
    def observation(self, observation):
        return -observation
"""


def test_a_wrapper_is_neither_dropped_nor_edited_in_silence(tmp_path):
    def run(*arguments):
        return command(*arguments, cwd=tmp_path, environment={"PYTHONDONTWRITEBYTECODE": "1"})

    (tmp_path / "mine.py").write_text(MIRROR)
    wrapper, tuning = "--wrapper=mine:Mirror", ["train", "--load_path=first", *flags(**SEARCH)]
    assert run("train", wrapper, "--log_path=first", *flags(**SEARCH)).returncode == 0
    refused = run(*tuning, "--log_path=second")
    assert refused.returncode == 2
    assert (
        "give --wrapper mine:Mirror as well; or go without, with --wrapper none" in refused.stderr
    )
    assert run(*tuning, "--log_path=second", "--wrapper=none").returncode == 0
    assert latest(tmp_path / "second").config.wrapper is None

    (tmp_path / "mine.py").write_text(MIRROR.replace("-observation", "observation"))
    evaluation = ["evaluate", "--checkpoint=first", wrapper, "--episodes=1"]
    for line in (evaluation, [*tuning, wrapper, "--log_path=third"]):
        refused = run(*line)
        assert refused.returncode == 2
        assert "was trained with other code for mine:Mirror" in refused.stderr
    assert run(*evaluation, "--allow_code_change").returncode == 0


AGENTS = [
    "pretrained:pong",  # a policy and its categorical critic
    "pretrained:boxing",  # Q(lambda), in colour
    *(f"{ROOT}/tests/fixtures/run_{name}" for name in ("v1", "v1_dqn", "v1_ars", "v3_best")),
    *(f"{ROOT}/tests/fixtures/run_{name}" for name in ("v2_fast_dqn", "v3_two_games")),
]


def behaviour(path):
    """The probabilities and values that it gives over the start of a seeded game."""
    game = latest(path).config.games[-1]
    policy = api.load_policy(path, env=game)
    env, seen = api.make_env(policy), []
    observation, _ = env.reset(seed=0)
    for action in np.random.default_rng(0).integers(env.action_space.n, size=6):
        choice = policy.act(observation[None])
        observation, reward, over, capped, _ = env.step(action)
        seen += [*choice.probabilities[0], *choice.values, reward]
        if over or capped:
            break
    return seen


class StopAtOnce(api.Callback):
    def on_start(self, run):
        run.stop()


def refusal(run, **settings):
    try:
        train_here(run, [StopAtOnce()], workers=1, **settings)
    except BadInput as error:
        return str(error)


@pytest.mark.slow
@pytest.mark.parametrize("agent", AGENTS, ids=lambda path: path.rpartition("/")[2])
def test_under_any_preset_a_loaded_agent_is_as_it_was_or_is_refused(agent, tmp_path):
    before, expected = latest(agent), behaviour(agent)
    for preset in (None, *preset_names()):
        run, named = tmp_path / str(preset), {"preset": preset} if preset else {}
        games = len(before.config.games)
        few = {} if "ars" in (preset or before.config.alg) else {"num_env": 2 * games}
        if message := refusal(run, load_path=agent, **named, **few):
            assert preset, message
            assert re.search(r"([Gg]ive|needs|use) --\w+", message), preset
            continue
        after = latest(run)
        assert after.agent_steps == 0
        for name in {*settings_of(GameSettings), "gamma"} - {"protocol"}:
            assert getattr(after.config, name) == getattr(before.config, name), (preset, name)
        if "reward_scale" in before.policy:
            assert after.policy["reward_scale"] == before.policy["reward_scale"]
        assert behaviour(run) == expected, preset
