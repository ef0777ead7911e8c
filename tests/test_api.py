import re
import signal
import subprocess
import sys

import gymnasium
import numpy as np
import pytest

from agent import api
from agent.api.wording import reworded
from tests.helpers import ROOT, latest, outcome

SEARCH = {"alg": "ars", "env": "CartPole-v1", "directions": 2, "num_timesteps": 600, "workers": 1}


@pytest.mark.slow
def test_the_examples_in_the_docs(tmp_path):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    checks = """
assert len(report["scores"]) == 10 and report["agent_steps"] == policy.agent_steps == result.steps
assert result.history["best_score"][-1] >= result.score > 100, result  # random: 22
assert info["raw_score"] > 100, info
"""
    script = "\n".join([f"import sys; sys.path.insert(0, {str(ROOT)!r})", *examples, checks])
    out = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, text=True, timeout=400
    )
    assert "The run has finished" in out


def test_importing_it_loads_no_tensorflow():
    script = "import sys, agent.api; sys.exit('tensorflow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT, timeout=100).returncode == 0


def test_learn_gives_the_history_the_score_and_the_policy_as_they_were(tmp_path):
    first = api.learn(log_path=tmp_path, stop_after=1, **SEARCH)
    second = api.learn(log_path=tmp_path, **SEARCH)
    assert first.history["total_timesteps"].tolist() == [first.steps] == [first.policy.agent_steps]
    assert second.history["total_timesteps"][-1] == second.steps == second.policy.agent_steps >= 600
    assert second.score == pytest.approx(second.history["eprewmean"][-1])
    states = np.random.default_rng(0).normal(size=(20, 4))
    assert (second.policy.act(states).actions == api.load_policy(second).act(states).actions).all()


def test_ctrl_c_saves_and_leaves_the_process_as_it_was(tmp_path):
    class CtrlC(api.Callback):
        def on_update(self, run):
            signal.raise_signal(signal.SIGINT)

    def surroundings():
        return [sys.stdout, sys.stderr, *map(signal.getsignal, (signal.SIGINT, signal.SIGTERM))]

    before = surroundings()
    with pytest.raises(KeyboardInterrupt):
        api.learn(log_path=tmp_path / "broken", callbacks=[CtrlC()], **SEARCH)
    assert latest(tmp_path / "broken").training["tally"]["updates"] == 1
    assert surroundings() == before
    results = [api.learn(log_path=tmp_path / name, **SEARCH) for name in ("broken", "straight")]
    assert outcome(results[0].directory) == outcome(results[1].directory)


def test_bad_input_is_an_exception(tmp_path):
    with pytest.raises(api.BadInput, match="Did you mean num_env"):
        api.train(num_envs=2)
    with pytest.raises(api.BadInput, match="holds no checkpoints"):
        api.evaluate(tmp_path)


@pytest.mark.parametrize(
    ("shell", "python"),
    [
        ("Lower --num_env, --nsteps or --frame_size.", "Lower num_env, nsteps or frame_size."),
        ("give --num_env 4 or --lr 1e-3.", "give num_env=4 or lr=1e-3."),
        ("--which all needs --keep_every: no", "which='all' needs keep_every: no"),
        ("leave --load_path out", "leave load_path out"),
        ("give --allow_code_change to go on", "give allow_code_change=True to go on"),
        ("--color false --env Pong,Qbert, or not", "color=False, env='Pong,Qbert', or not"),
        ("--config 'my run/a.toml' (or --env)", "config='my run/a.toml' (or env)"),
        ("Run `atari-agent evaluate --checkpoint DIR`.", "Run api.evaluate(checkpoint=DIR)."),
        ("`atari-agent games` lists them", "api.games() lists them"),
        ("unknown flag --x. See --help.", "unknown keyword x."),
        ("pip install --force-reinstall x", "pip install --force-reinstall x"),
        ("runs/a--lr holds a run", "runs/a--lr holds a run"),
    ],
)
def test_a_message_in_pythons_terms(shell, python):
    assert reworded(shell) == python


def shown_by_ipython(function, *arguments, **keywords):
    with pytest.raises((api.BadInput, api.RunFailure)) as caught:
        function(*arguments, **keywords)
    return caught.value._render_traceback_()


def test_a_notebook_shows_only_the_message(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert shown_by_ipython(api.learn, "Brekout") == [
        "BadInput: unknown game 'Brekout'. Did you mean Breakout? "
        "api.games() lists the Atari games."
    ]
    assert {"Breakout", "MsPacman"} < set(api.games())
    assert shown_by_ipython(api.plot, ".", out="a.bmp") == [
        "BadInput: out must end in one of .png, .svg, .pdf."
    ]
    result = api.learn(log_path="run", **SEARCH)
    assert shown_by_ipython(result.evaluate, deterministic=True) == [
        "BadInput: unknown keyword deterministic. Did you mean greedy=True?"
    ]
    _, cure = shown_by_ipython(api.learn, log_path="run", seed=1, **SEARCH)
    assert cure.endswith("to resume it, config='run/config.toml', log_path='run'.")


def test_a_warning_is_in_pythons_terms_too(tmp_path, capsys):
    (tmp_path / "progress.csv").write_text("total_timesteps,eprewmean\n10,1\n20,2\n")
    api.report(tmp_path)
    assert "the logs name no game (give env)" in capsys.readouterr().err


def test_loading_an_agent_shows_none_of_tensorflows_messages():
    code = "from agent import api; api.load_policy('pretrained:pong')"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True)
    assert b"oneDNN" not in result.stderr


def test_a_notebook_shows_the_traceback_of_the_users_code_as_it_is(tmp_path):
    class Broken(api.Callback):
        def on_update(self, run):
            raise ValueError("my own --lr 3")

    lines = shown_by_ipython(api.learn, log_path=tmp_path, callbacks=[Broken()], **SEARCH)
    assert lines[1] == "Traceback (most recent call last):"
    assert lines[2].endswith("in on_update")
    assert lines[-1] == "ValueError: my own --lr 3"


def test_a_sweep_takes_lists_and_its_folder_goes_into_a_report(tmp_path, capsys):
    (tmp_path / "study.toml").write_text(f'log_path = "{tmp_path}/runs"\nnum_timesteps = 1')
    lists = {"lr": [5, 1e-5], "seed": range(1), "alg": "ars", "env": "CartPole-v1"}
    folder = api.sweep(tmp_path / "study.toml", directions=2, **lists)
    assert folder == tmp_path / "runs"
    assert {row["method"] for row in api.report(folder).table} == {"ars lr=5.0", "ars lr=1e-05"}
    printed = capsys.readouterr().out
    assert (printed.count(": done"), "atari-agent" in printed) == (2, False)
    assert shown_by_ipython(api.sweep, env="Pong", n_steps=[5, 10]) == [
        "BadInput: unknown keyword n_steps. Did you mean nsteps?"
    ]


def test_a_learner_made_as_in_stable_baselines3_names_the_call_that_trains():
    with pytest.raises(api.BadInput, match=r"To train, write api\.learn"):
        api.PPO("MlpPolicy", "CartPole-v1")


def test_a_loaded_policy_checks_what_it_is_given(assault_run):
    policy = api.load_policy(assault_run)
    frames = np.zeros((3, 42, 42, 4), np.uint8)
    choice = policy.act(frames, greedy=True)
    assert choice.probabilities.sum(axis=1) == pytest.approx([1] * 3)
    assert choice.actions.tolist() == choice.probabilities.argmax(axis=1).tolist()
    for wrong in (frames[0], frames / 255):
        with pytest.raises(api.BadInput, match="expected a uint8 batch"):
            policy.act(wrong)
    with pytest.raises(api.BadInput, match=re.escape("api.make_env(policy) gives")):
        policy.act(np.zeros((1, 210, 160, 3), np.uint8))
    for call in (policy.act, policy.predict):
        with pytest.raises(api.BadInput, match=re.escape("act(observation[None]).actions[0]")):
            call(frames[0])


def test_memory_needs_a_row_for_each_observation(tmp_path):
    settings = {"network": "lstm", "num_env": 1, "nsteps": 2, "num_timesteps": 2}
    policy, states = api.learn("CartPole-v1", log_path=tmp_path, **settings).policy, np.ones((3, 4))
    memory = policy.act(states).memory
    assert (policy.act(states, memory.tolist()).values != policy.act(states).values).all()
    for wrong in (memory[:1], memory[0], memory[:, :5], "none"):
        with pytest.raises(api.BadInput, match=r"expected a memory of shape \(3, 256\)"):
            policy.act(states, wrong)


def test_parts_from_a_cell_train_evaluate_and_play(tmp_path):
    class Offset(gymnasium.Env):
        observation_space = gymnasium.spaces.Box(1, 1, (1,))
        action_space = gymnasium.spaces.Discrete(3, start=-1)

        def reset(self, seed=None, options=None):
            return np.ones(1, np.float32), {}

        def step(self, action):
            return np.ones(1, np.float32), 5.0 * (action == 1), True, False, {}

    parts = {
        "env": lambda: Offset(),
        "wrappers": [lambda env: gymnasium.wrappers.TransformReward(env, lambda r: r + 0.5)],
    }
    settings = {"alg": "ars", "num_timesteps": 160, "standardize_observations": False}
    result = api.learn(log_path=tmp_path / "run", **parts, **settings)
    assert result.evaluate(episodes=2)["scores"] == [5, 5]
    for env in (api.make_env(result), api.make_env(tmp_path / "run", **parts)):
        (action,) = result.policy.act(env.reset()[0][None]).actions
        _, reward, _, _, info = env.step(action)
        assert (action, reward, info["raw_score"]) == (1, 5.5, 5)

    with pytest.raises(api.BadInput, match="a file alone may not ask for"):
        api.make_env(api.load_policy(result))
    with pytest.raises(api.BadInput, match=r"Ray .* Move it to a module"):
        api.learn(log_path=tmp_path / "ray", ray_address="local", **parts, **settings)
    assert not (tmp_path / "ray").exists()


def test_make_env_shows_a_policy_its_own_frames(assault_run):
    policy = api.load_policy(assault_run)
    env = api.make_env(policy, max_frames=100)
    observation, steps, capped = env.reset(seed=0)[0], 0, False
    while not capped:
        observation, _, _, capped, _ = env.step(policy.act(observation[None]).actions[0])
        steps += 1
    assert (observation.shape, 15 <= steps <= 25) == ((42, 42, 4), True)
    with pytest.raises(api.BadInput, match="cannot change frame_size"):
        api.make_env(policy, frame_size=84)


NOISY = """
import gymnasium

class Noisy(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        return 0, {}

    def step(self, action):
        print('error: none\\n{"game": "not this"}\\nno newline', end="", flush=True)
        return 0, 7.0, True, False, {}
"""


def test_what_a_game_prints_is_not_taken_for_the_result(tmp_path, monkeypatch):
    (tmp_path / "noisy.py").write_text(NOISY)
    monkeypatch.syspath_prepend(tmp_path)
    assert api.evaluate(env="noisy:Noisy", random=True, episodes=2, num_env=1)["scores"] == [7, 7]


def test_train_in_a_child_returns_the_directory_or_the_error(tmp_path):
    assert latest(api.train(log_path=tmp_path, **SEARCH)).agent_steps >= 600
    with pytest.raises(api.BadInput, match=r"(?s)^/.*whose seed is 0, not 1.*log_path='\S+$"):
        api.train(log_path=tmp_path, seed=1, **SEARCH)
