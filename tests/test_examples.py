"""The examples as a user meets them: copied elsewhere, beside an installed wheel."""

import ast
import json
import re
import shutil

import numpy as np
import onnxruntime
import pytest

from agent import api
from agent.playing.loading import load_policy
from tests.helpers import ONE_THREAD, ROOT, flags, latest, outcome, rows, train_here

EXAMPLES = ROOT / "examples"
NOTEBOOKS = ("tour.ipynb", "lab.ipynb")
CARTPOLE = {"env": "CartPole-v1", **ONE_THREAD}
ATARI = {"env": "Breakout", "frame_size": 42, "num_env": 2, "max_frames": 600, **ONE_THREAD}
# -P, as for the program itself: a plug-in is found without the working directory on the path.
COMMANDS = """
import json, sys
from agent.cli.main import main

for line in json.loads(sys.argv[1]):
    assert main(line) == 0, line
"""
TENTH = """
import gymnasium

def more(env):
    return gymnasium.wrappers.TransformReward(env, lambda reward: reward + 0.1)
"""


def code_cells(notebook):
    cells = json.loads((EXAMPLES / notebook).read_text())["cells"]
    return [cell for cell in cells if cell["cell_type"] == "code"]


def as_script(notebook, **constants):
    """The notebook's code, with other values for some of its constants."""
    script = "\n".join("".join(cell["source"]) for cell in code_cells(notebook))
    for name, value in constants.items():
        script, count = re.subn(rf"(?m)^{name} = .*", f"{name} = {value}", script)
        assert count == 1
    return script


@pytest.fixture
def commands(run_installed, tmp_path):
    """Runs command lines in one process, which loads TensorFlow once, and returns their output."""
    for example in EXAMPLES.glob("*.py"):
        shutil.copy(example, tmp_path)
    return lambda *lines: run_installed("python", "-P", "-c", COMMANDS, json.dumps(lines))


@pytest.fixture
def round_trip(commands, tmp_path):
    """Trains `whole`, and `paused` in two processes. Returns the evaluation of the second."""

    def run(part, settings, pause, then=()):
        train = ["train", *flags(**part, **settings)]
        commands([*train, "--log_path=paused", f"--stop_after={pause}"])
        paused_at = latest(tmp_path / "paused").agent_steps
        named = flags(**{name: value for name, value in part.items() if name != "callback"})
        output = commands(
            [*train, "--log_path=paused"],
            [*train, "--log_path=whole"],
            ["evaluate", "--checkpoint=paused", "--episodes=3", "--num_env=1", "--json", *named],
            *then,
        )
        assert pause <= paused_at < latest(tmp_path / "paused").agent_steps
        assert outcome(tmp_path / "paused") == outcome(tmp_path / "whole")
        evaluation, _ = json.JSONDecoder().raw_decode(output, output.index("\n{") + 1)
        assert len(evaluation["scores"]) == 3
        return evaluation

    return run


@pytest.mark.parametrize("name", [*sorted(py.name for py in EXAMPLES.glob("*.py")), *NOTEBOOKS])
def test_an_example_uses_only_public_names(name):
    source = as_script(name) if name in NOTEBOOKS else (EXAMPLES / name).read_text()
    used = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            used |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            used |= {f"{node.module}.{alias.name}" for alias in node.names}
        elif isinstance(node, ast.Attribute) and ast.unparse(node.value) == "api":
            used.add(f"agent.api.{node.attr}")
    ours = {each for each in used if each.partition(".")[0] in ("agent", "envs")}
    assert used
    assert ours <= {"agent.api", *(f"agent.api.{public}" for public in api.__all__)}


def test_the_tour_stores_no_output():
    assert not any(cell["outputs"] or cell["execution_count"] for cell in code_cells("tour.ipynb"))


def test_the_python_of_the_guide_works_as_plug_ins(tmp_path, monkeypatch):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.DOTALL)
    (tmp_path / "from_the_guide.py").write_text("\n".join(blocks))
    monkeypatch.syspath_prepend(tmp_path)
    parts = {"network": "from_the_guide:small", "alg": "from_the_guide:RewardPrediction"}
    sizes = {"nsteps": 4, "nminibatches": 1, "noptepochs": 1, "num_timesteps": 8}
    train_here(tmp_path / "run", reward_coef=0.5, **parts, **sizes, **ATARI)
    (row,) = rows(tmp_path / "run/progress.csv")
    assert 0 < float(row["reward_error"]) < 0.01  # the head starts near 0, as the rewards do


@pytest.mark.slow
def test_the_residual_network_under_acktr_and_in_onnx(round_trip, tmp_path, monkeypatch):
    part = {"network": "residual:residual"}
    export = ["export", "--checkpoint=paused", "--out=residual.onnx", *flags(**part)]
    settings = ATARI | {"alg": "acktr", "nsteps": 5, "num_timesteps": 300, "log_interval": 5}
    round_trip(part, settings, pause=170, then=[export])
    last = rows(tmp_path / "paused/progress.csv")[-1]
    assert float(last["kl"]) > 0
    assert float(last["kfac_failures"]) == 0

    monkeypatch.syspath_prepend(EXAMPLES)
    policy = api.load_policy(tmp_path / "paused", **part)
    frames = np.random.default_rng(0).integers(0, 256, (8, 42, 42, 4), np.uint8)
    session, choice = onnxruntime.InferenceSession(tmp_path / "residual.onnx"), policy.act(frames)
    probabilities, values = session.run(["probabilities", "value"], {"observations": frames})
    np.testing.assert_allclose(probabilities, choice.probabilities, atol=1e-4, rtol=0)
    np.testing.assert_allclose(values, choice.values, atol=1e-4, rtol=0)
    assert np.ptp(values) > 1e-2


@pytest.mark.slow
def test_reinforce_learns(round_trip, tmp_path):
    settings = CARTPOLE | {"baseline_decay": 0.8, "num_timesteps": 40_000}
    evaluation = round_trip({"alg": "reinforce:Reinforce"}, settings, pause=3000)
    assert float(rows(tmp_path / "whole/progress.csv")[0]["eprewmean"]) < 30
    assert evaluation["mean"] > 100
    assert "baseline_decay = 0.8" in (tmp_path / "whole/config.toml").read_text()


def test_pqn_fits_in_60_lines():
    assert len((EXAMPLES / "pqn.py").read_text().splitlines()) <= 60


@pytest.mark.slow
def test_pqn_reaches_the_values_of_a_chain_and_resumes_exactly(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    part = {"alg": "pqn:PQN", "network": "pqn:normalized"}
    settings = {"env": "Toy/Corridor-v0", "gamma": 0.8, "num_env": 8, "nsteps": 8, **ONE_THREAD}
    settings |= {"nminibatches": 2, "exploration_fraction": 0.5, "num_timesteps": 6400}
    train_here(tmp_path / "whole", **part, **settings)
    for stop_after in (1000, 6400):
        train_here(tmp_path / "paused", stop_after=stop_after, **part, **settings)
    assert outcome(tmp_path / "paused") == outcome(tmp_path / "whole")
    found = load_policy(latest(tmp_path / "whole")).act(np.eye(5, dtype="f4")[:4], None, None, None)
    assert found.actions.tolist() == [1, 1, 1, 1]
    assert found.values == pytest.approx([0.512, 0.64, 0.8, 1], abs=0.04)


@pytest.mark.slow
def test_curiosity_opens_the_lock_and_its_networks_resume(round_trip, tmp_path):
    part, settings = {"alg": "curiosity:Curious"}, {"env": "Toy/Lock-v0", **ONE_THREAD}
    export = ["export", "--checkpoint=paused", "--out=curious.onnx", *flags(**part)]
    round_trip(part, settings | {"num_timesteps": 60_000, "stop_score": 1}, 1000, [export])
    assert [game["r"] for game in rows(tmp_path / "whole/0.monitor.csv")[-20:]] == ["1.0"] * 20
    assert set(latest(tmp_path / "paused").policy["networks"]) == {"target", "predictor"}
    outputs = onnxruntime.InferenceSession(tmp_path / "curious.onnx").get_outputs()
    assert "curious_value" in [output.name for output in outputs]


@pytest.mark.slow
def test_an_auxiliary_head_learns_under_kfac_and_can_be_read(round_trip, tmp_path, monkeypatch):
    part = {"alg": "auxiliary:RewardPrediction"}
    settings = CARTPOLE | {"optimizer": "kfac", "lr": 0.25, "nsteps": 16, "num_timesteps": 2560}
    round_trip(part, settings, pause=500)
    monkeypatch.syspath_prepend(EXAMPLES)
    choice = api.load_policy(tmp_path / "paused", **part).act(np.zeros((1, 4)))
    assert choice.heads["rewards"] == pytest.approx(1, abs=0.2)  # CartPole pays 1 a step
    assert choice.features.shape == (1, 64)


@pytest.mark.slow
def test_shifts_change_what_is_learned_and_resume(round_trip, tmp_path):
    part = {"alg": "shifts:Shifted"}
    settings = ATARI | {"preset": "fast_dqn", "nsteps": 8, "observation_warmup": 16}
    settings |= {"num_timesteps": 96, "batch_size": 32}
    unshifted = ["train", *flags(**part, **settings, shift=0), "--log_path=plain"]
    round_trip(part, settings, pause=48, then=[unshifted])
    assert outcome(tmp_path / "plain")["weights"] != outcome(tmp_path / "whole")["weights"]


@pytest.mark.slow
def test_a_clone_takes_its_teachers_actions(commands, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "sets"))
    teacher = flags(checkpoint="pretrained:Qbert", max_frames=1200, frame_size=42, greedy=True)
    clone = flags(env="Qbert", preset="fast", alg="cloning:Cloning", num_timesteps=12_000)
    commands(
        ["record", *teacher, "--dataset=qbert-v0"],
        ["train", *clone, "--dataset=qbert-v0", "--log_path=clone", "--log_interval=1"],
    )
    surprise = [float(row["policy_loss"]) for row in rows(tmp_path / "clone/progress.csv")]
    assert surprise[-1] < 0.5 < 1.2 < surprise[0]


@pytest.mark.slow
def test_a_shaped_reward_leaves_the_scores_raw(round_trip, tmp_path):
    (tmp_path / "tenth.py").write_text(TENTH)
    cartpole = ["train", *flags(num_timesteps=800, **CARTPOLE)]
    more = [
        [*cartpole, "--log_path=plain"],
        [*cartpole, "--log_path=tenth", "--wrapper=tenth:more"],
    ]
    settings = ATARI | {"network": "cnn_compact", "num_timesteps": 400, "log_interval": 1}
    part = {"wrapper": "shaped_reward:LifePenalty"}
    evaluation = round_trip(part, settings | {"log_info": "penalty"}, pause=130, then=more)
    assert any(float(row["info_penalty"]) > 0 for row in rows(tmp_path / "whole/progress.csv"))
    scores = [float(game["r"]) for game in rows(tmp_path / "whole/0.monitor.csv")]
    assert scores
    assert min(scores + evaluation["scores"]) >= 0

    games = rows(tmp_path / "tenth/0.monitor.csv")
    assert len(games) > 10
    assert all(float(game["r"]) == int(game["l"]) for game in games)  # CartPole pays 1 a step
    assert outcome(tmp_path / "tenth")["weights"] != outcome(tmp_path / "plain")["weights"]


@pytest.mark.slow
def test_early_stopping_remembers_its_misses(round_trip, tmp_path):
    # With a rate of 0, no evaluation beats the first.
    settings = {"env": "CartPole-v1", "alg": "ars", "directions": 2, "lr": 0, "workers": 1}
    settings |= {"eval_interval": 200, "eval_episodes": 1, "standardize_observations": False}
    round_trip({"callback": "early_stopping:EarlyStopping"}, settings, pause=400)
    for run in ("paused", "whole"):
        assert len(rows(tmp_path / run / "evaluations.csv")) == 4


@pytest.mark.slow
def test_the_cells_of_the_tour_run(run_installed, tmp_path, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    (tmp_path / "tour.py").write_text(as_script("tour.ipynb", STEPS=2048))
    output = run_installed("python", "tour.py")
    assert float(re.search(r"(?m)^score: (.*)", output)[1]) > 10
    assert {"best_recent_game", "info_distance"} < set(
        rows(tmp_path / "runs/tour/mine/progress.csv")[0]
    )
    assert latest(tmp_path / "runs/tour/target").agent_steps == 2048


@pytest.mark.slow
def test_the_cells_of_the_lab_run_and_show_its_lesson(run_installed, tmp_path, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    shutil.copy(EXAMPLES / "lab.toml", tmp_path)
    script = as_script("lab.ipynb", SEEDS=[1], RATES=[0.01, 1.0], ATARI_STEPS=20_000)
    (tmp_path / "lab.py").write_text(script)
    run_installed("python", "lab.py")
    table = api.report(tmp_path / "runs/lab_cartpole").table
    scores = {row["method"]: row["mean"] for row in table}
    learned = min(scores["a2c lr=0.01"], scores["acktr lr=1.0"])
    wrecked = max(scores["a2c lr=1.0"], scores["acktr"])  # the second has no trust region
    assert learned > max(1.5 * wrecked, 60)  # random play scores 22
    assert len(api.report(tmp_path / "runs/lab").table) == 2
