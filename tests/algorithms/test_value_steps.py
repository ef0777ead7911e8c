"""The four steps of a value learner, replaced as docs/extending.md shows."""

import re

import numpy as np
import pytest

from agent.algorithms.q_lambda import QLambda
from agent.backend.threads import ThreadPool
from agent.experience.rollout import Rollout
from agent.experience.sampler import LocalSampler
from agent.interfaces import Exploration, Plan
from envs.protocol import GameSpec
from tests.envs.test_vector import vector
from tests.helpers import ONE_THREAD, ROOT, configure, learner_for, outcome, rows, train_here

SMALL = {"env": "CartPole-v1", "num_env": 4, "nsteps": 4, "learning_starts": 0}


@pytest.fixture(scope="module")
def guide(tmp_path_factory):
    """The Python of the guide, as the module `value_guide`."""
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.DOTALL)
    path = tmp_path_factory.mktemp("guide") / "value_guide.py"
    path.write_text("\n".join(blocks))
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(path.parent)
        yield


def random_rollout(steps, envs=4):
    random, never = np.random.default_rng(0), np.zeros((steps, envs), bool)
    observations = random.normal(size=(steps + 1, envs, 4)).astype("f4")
    first, memory = np.zeros((steps + 1, envs), bool), np.zeros((envs, 0), "f4")
    actions, rewards = np.arange(steps * envs).reshape(steps, envs), np.ones((steps, envs), "f4")
    return Rollout(observations, first, None, actions, None, rewards, never, never, None, memory)


@pytest.mark.slow
def test_each_example_changes_what_best_learns_and_resumes_exactly(guide, tmp_path):
    settings = {"preset": "best", "num_timesteps": 384, **ONE_THREAD}
    settings |= {"env": "Toy/Catch-v0", "network": "cnn_fast", "frame_size": 18}
    settings |= {"num_env": 4, "nsteps": 8, "observation_warmup": 32, "buffer_size": 400}
    train_here(tmp_path / "plain", **settings)
    losses = {rows(tmp_path / "plain/progress.csv")[-1]["value_loss"]}
    for name in ("Boltzmann", "EpsilonLadder", "Recent", "NStep", "Conservative", "Resetting"):
        own = settings | {"alg": f"value_guide:{name}"}
        own |= {"reset_interval": 128} if name == "Resetting" else {}
        train_here(tmp_path / name, **own)
        for stop_after in (192, 384):
            train_here(tmp_path / f"{name}-paused", stop_after=stop_after, **own)
        assert outcome(tmp_path / f"{name}-paused") == outcome(tmp_path / name), name
        losses.add(rows(tmp_path / name / "progress.csv")[-1]["value_loss"])
    assert len(losses) == 7


def test_the_guides_n_step_returns(guide):
    learner = learner_for(alg="value_guide:NStep", n=2, gamma=0.5, **SMALL)
    rollout = random_rollout(3, 3)
    terminated, truncated = rollout.terminated.copy(), rollout.truncated.copy()
    terminated[1, 1] = truncated[1, 2] = True
    values = np.array([[10, 20, 30, 40]] * 3, "f4").T
    batch = learner.batch_of(
        rollout._replace(values=values, terminated=terminated, truncated=truncated)
    )
    assert batch.returns.T.tolist() == [[9, 11.5, 21], [1.5, 1, 21], [11, 20, 21]]
    assert batch._replace(rewards=3 * batch.rewards).returns[:, 0].tolist() == [12, 14.5, 23]


def test_returns_of_the_wrong_shape_are_refused():
    rollout = random_rollout(3)._replace(values=np.zeros((4, 4), "f4"))
    with pytest.raises(ValueError, match=r"shape \(3, 4\), not \(4, 4\)"):
        rollout.with_returns(lambda each: each.values)


def test_q_lambda_draws_the_newest_sequences_and_then_any():
    learner = learner_for(alg="q_lambda", replay_ratio=100, **SMALL)
    learner.replay.add(random_rollout(12))
    newest, others = np.split(learner._draw_sequences().actions[0], [4])
    assert (newest.tolist(), set(others)) == ([28, 29, 30, 31], set(range(32)))


def test_q_lambdas_action_values_are_the_means_of_the_tilted_distributions():
    network = learner_for(alg="q_lambda", value_bins=3, value_range=3, **SMALL).network
    network.weights["value/bias"].assign([0.0, 0.0, 0.0])
    network.weights["policy/bias"].assign([10 * np.log(2), -10 * np.log(2)])
    output = network(np.zeros((1, 1, 4), "f4"))  # the odds of -3, 0 and 3 are 1:2:4 and 4:2:1
    assert output.action_values.numpy().ravel() == pytest.approx([9 / 7, -9 / 7], rel=1e-5)
    assert output.values.numpy().item() == pytest.approx(9 / 7, rel=1e-5)


def test_an_actor_critic_has_no_action_values():
    output = learner_for(env="CartPole-v1").network(np.zeros((1, 1, 4), "f4"))
    with pytest.raises(ValueError, match="only the networks of DQN, Rainbow and Q"):
        _ = output.action_values


@pytest.mark.parametrize("alg", ["dqn", "q_lambda"])
def test_a_reset_renews_those_layers_and_their_optimiser_state_alone(alg):
    learner = learner_for(alg=alg, soap=True, **SMALL)
    weights, optimizer = learner.network.weights, learner.updater.optimizer
    start = {name: each.numpy() for name, each in weights.items()}
    optimizer.step([{name: np.ones_like(each) for name, each in start.items()}], 0.1)
    learned = {name: each.numpy() for name, each in weights.items()}
    learner.reset_layers("value")
    slots = optimizer.get_state()
    for name, weight in weights.items():
        renewed = name.startswith("value/")
        assert np.array_equal(weight, learned[name]) != renewed
        assert slots[f"square/{name}"].any() != renewed
    assert np.array_equal(weights["value/bias"], start["value/bias"])
    assert not np.array_equal(weights["value/kernel"], start["value/kernel"])
    assert not slots["factor/value/kernel"].any()
    if alg == "dqn":
        assert np.array_equal(learner.target["value/kernel"], weights["value/kernel"])
    learner.reset_layers("policy", keep=0.25)
    assert weights["policy/bias"].numpy() == pytest.approx(learned["policy/bias"] / 4)
    with pytest.raises(ValueError, match=r"fc1, .*policy, value; not \('last',\)"):
        learner.reset_layers("last")


@pytest.fixture
def play():
    """Plays a rollout of Q(lambda) with some exploration. Gives the network too."""
    learner = learner_for(alg="q_lambda", exploration_final_eps=0, **SMALL)
    with vector(GameSpec("CartPole-v1", atari=False), count=4) as envs:
        sampler = LocalSampler(envs, ThreadPool(), 0, learner.policy.initial_memory(4))
        yield lambda **how: (
            sampler.collect(learner.policy, Plan(20, Exploration(**how))),
            learner.network,
        )


def test_each_environment_gets_its_own_epsilon(play):
    rollout, _ = play(epsilon=np.array([0, 0.2, 0.4, 1]))
    assert np.exp(rollout.log_policy[0].min(axis=1)) == pytest.approx([0, 0.1, 0.2, 0.5])
    with pytest.raises(ValueError, match=r"one epsilon, or 4 \(num_env\), not \(3,\)"):
        play(epsilon=np.zeros(3))


def test_a_rule_of_ones_own_gets_the_action_values_and_is_played(play):
    seen = []

    def worst(action_values):
        seen.append(action_values)
        return np.eye(2)[action_values.argmin(axis=1)]

    rollout, network = play(probabilities=worst)
    action_values = network(rollout.observations[:-1]).action_values.numpy()
    assert seen[0] == pytest.approx(action_values[0, :2], abs=1e-5)
    assert np.array_equal(rollout.actions, action_values.argmin(axis=-1))
    with pytest.raises(ValueError, match="add up to 1 in each row"):
        play(probabilities=np.exp)
    with pytest.raises(ValueError, match=r"shape \(2, 2\), not \(2,\)"):
        play(probabilities=lambda action_values: action_values.argmax(axis=1))


def test_a_misspelt_step_gets_a_warning():
    class Mine(QLambda):
        def compute_return(self, rollout): ...
        def my_helper(self): ...
        def samples(self): ...  # near to `sample`, which it also defines
        def sample(self, count, random): ...

    with pytest.warns(UserWarning, match="compute_return.*Did you mean compute_returns") as given:
        Mine.check_settings(*configure(alg="q_lambda", **SMALL))
    assert len(given) == 1
