"""Environments that exist in this process alone."""

import contextlib

import gymnasium
import numpy as np
import pytest

from agent.algorithms.ars.trials import Candidates, Trial, make_noise
from agent.algorithms.ars.workers import LocalTrials
from agent.errors import BadInput
from agent.networks.heads import main_graph, policy_only
from agent.networks.torsos import linear
from agent.plugins import name_of
from envs.making import describe
from envs.names import resolve
from envs.protocol import GameSpec, Spaces
from tests.envs.test_vector import advance, vector
from tests.envs.wrappers import bonus
from tests.odd_envs import Informative

IMPORTABLE = GameSpec(
    "tests.odd_envs:Informative-v0", atari=False, wrapper=name_of(bonus), log_info="end.height"
)


def in_a_cell():
    def own_bonus(env):
        return bonus(env)

    game, wrapper = name_of(lambda: Informative()), name_of(own_bonus)
    return GameSpec(resolve(game).game, atari=False, wrapper=wrapper, log_info="end.height")


def test_which_environments_another_process_could_make(monkeypatch):
    def importable(game):
        return GameSpec(resolve(game).game, atari=False).importable

    cartpole = gymnasium.spec("CartPole-v1").entry_point
    for name in ("Mine-v0", "CartPole-v0"):
        spec = gymnasium.envs.registration.EnvSpec(name, cartpole, max_episode_steps=3)
        monkeypatch.setitem(gymnasium.registry, name, spec)
    assert all(map(importable, ["CartPole-v1", "Toy/Catch-v0", "tests.odd_envs:Red-v0"]))
    assert not any(map(importable, ["Mine-v0", "CartPole-v0", name_of(lambda: None)]))
    assert GameSpec("pong", wrapper=name_of(bonus)).importable
    with pytest.raises(BadInput, match=r"Ray needs .* Move it to a module"):
        GameSpec("pong", wrapper=name_of(lambda env: env)).check_importable("Ray")
    with vector(GameSpec("Mine-v0", atari=False)) as games:
        advance(games, 3)
        assert games.buffers.truncated.all()


def test_environments_take_the_same_course_here_as_in_workers():
    with vector(IMPORTABLE) as games:
        first = advance(games, 10)
        state, later = games.get_state(), advance(games, 10)
    with vector(in_a_cell()) as games:
        np.testing.assert_array_equal(advance(games, 10), first)
    with vector(in_a_cell()) as games:
        assert games.set_state(state) == 0
        np.testing.assert_array_equal(advance(games, 10), later)


def test_trials_do_too_and_their_fitness_is_shaped():
    noise, outcomes = make_noise(0), []
    graph = main_graph(linear, policy_only, lambda *_: None, Spaces((2,), ("0", "1")))
    trials = [Trial(0, 10 * seed, 1.0, seed) for seed in range(4)]
    for spec in (IMPORTABLE, in_a_cell()):
        with contextlib.closing(LocalTrials(spec, graph, noise, 1, 60)) as sampler:
            results = sampler.collect(Candidates(np.zeros((1, 6), np.float32), None), trials)
            outcomes.append(([result[:2] for result in results], sampler.info_means()))
    assert outcomes[0] == outcomes[1]
    assert [fitness - game.score for fitness, game in outcomes[0][0]] == pytest.approx([0.7] * 4)
    assert 0 < outcomes[0][1]["info_end.height"] < 1


def test_a_factory_must_make_a_new_environment_each_time():
    env = Informative()
    with pytest.raises(BadInput, match="make a new one each time"):
        describe(GameSpec(name_of(lambda: env), atari=False))
