import json
import os
import pty
import re
import shlex
import shutil
import subprocess
import sys
import tomllib

import pytest

from agent import __version__
from agent.cli.flags import Parser, parse_flags
from agent.config.learners import settings_for
from tests.display.test_video import frames_of
from tests.helpers import ROOT, command, command_here, latest, rows, train_here


@pytest.mark.slow
def test_from_train_py_to_the_command_that_it_prints(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("TF_CPP_MIN_LOG_LEVEL", "TF_ENABLE_ONEDNN_OPTS"):
        monkeypatch.delenv(name, raising=False)

    def run(*words):
        result = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, timeout=300)
        assert (result.returncode, re.sub(r".* games .*\n", "", result.stderr)) == (0, "")
        return result.stdout

    train = [sys.executable, ROOT / "train.py", "--env=BreakoutNoFrameskip-v4", "--num-env", "4"]
    train += ["--num_timesteps", "1e3", "--log_path=~/mes essais/é [1]"]
    out, directory = run(*train, "--profile"), tmp_path / "mes essais/é [1]"
    for phase in ("environments", "network: acting", "network: gradients", "optimiser: steps"):
        assert re.search(rf"^{phase}.* [\d.]+% +[\d.]+$", out, re.MULTILINE)
    for words in ("Breakout", "no sticky actions", "cnn on 84x84x4", "cpu", str(directory)):
        assert words in out
    assert tomllib.loads((directory / "config.toml").read_text())["num_timesteps"] == 1000
    last, games = rows(directory / "progress.csv")[-1], rows(directory / "0.monitor.csv")
    assert (last["total_timesteps"], last["frames"], last["nupdates"]) == ("1000", "4000", "50")
    assert float(last["eprewmean"]) == pytest.approx(sum(float(g["r"]) for g in games) / len(games))
    assert {"eplenmean", "fps", "policy_entropy", "value_loss", "explained_variance"} < set(last)

    assert "already finished" in run(*train)
    (command,) = re.findall(r"^To evaluate it: +(.*)$", out, re.MULTILINE)
    report = run(*shlex.split(command), "--episodes=2")
    for words in ("mean score", "95% interval", "human-normalised", "0 capped", "cap 108,000"):
        assert words in report


def test_evaluate_json_is_one_object(assault_run):
    result = command_here(
        "evaluate", "--checkpoint", assault_run, "--episodes=3", "--json", "--sticky=.25"
    )
    report = json.loads(result.stdout)
    assert (report["game"], report["agent_steps"], report["capped"]) == ("Assault", 400, 3)
    assert (report["protocol"]["sticky"], report["protocol"]["max_frames"]) == (0.25, 300)
    assert report["ci95"][0] <= report["mean"] == sum(report["scores"]) / 3 <= report["ci95"][1]


@pytest.mark.slow
def test_the_random_policy_scores_about_as_published():
    report = json.loads(command_here("evaluate", "--env", "Seaquest", "--random", "--json").stdout)
    assert len(report["scores"]) == 30
    assert 40 < report["mean"] < 120  # published: 68.4


def test_a_checkpoint_alone_cannot_ask_for_an_import(tmp_path):
    train_here(tmp_path, env="tests.odd_envs:Structured-v0", num_timesteps=80)
    result = command_here("evaluate", "--checkpoint", tmp_path)
    assert result.returncode == 2
    assert "imports a Python module" in result.stderr


def test_inspect(assault_run):
    description = json.loads(command_here("inspect", assault_run).stdout)
    assert (description["format_version"], description["agent_steps"]) == (2, 400)
    assert description["config"] == tomllib.loads((assault_run / "config.toml").read_text())
    assert description["weights_sha256"] == latest(assault_run).weights_sha256()


def test_games():
    games = command_here("games").stdout.split()
    assert (len(games), "SpaceInvaders" in games) == (104, True)


def test_games_marks_the_pretrained_agents_in_a_terminal_alone():
    assert {"Breakout", "Pong"} <= set(command_here("games", "--pretrained").stdout.split())
    assert "Zaxxon" not in command_here("games", "--pretrained").stdout
    screen, terminal = pty.openpty()
    subprocess.run([sys.executable, "-m", "agent", "games"], stdout=terminal, check=True, cwd=ROOT)
    lines = [line.split() for line in os.read(screen, 10_000).decode().splitlines()]
    os.close(screen)
    os.close(terminal)
    assert ["Pong", "pretrained:pong"] in lines
    assert ["Zaxxon"] in lines


@pytest.mark.parametrize(
    ("line", "parsed"),
    [
        ("--num_env 4 --num-timesteps=1_000", {"num_env": 4, "num_timesteps": 1000}),
        (
            "--view --fire_reset False --stop_score -1e1",
            {"view": True, "fire_reset": False, "stop_score": -10},
        ),
        (
            "--nofire_reset --no-view --noop_max 0",
            {"fire_reset": False, "view": False, "noop_max": 0},
        ),
        ("--alg ACKTR --log_path a-b", {"alg": "acktr", "log_path": "a-b"}),
    ],
)
def test_flag_spellings(line, parsed):
    assert parse_flags(Parser("train", ""), settings_for(), line.split()) == parsed


@pytest.fixture(scope="module")
def no_tensorflow(tmp_path_factory):
    folder = tmp_path_factory.mktemp("poison")
    (folder / "tensorflow.py").write_text("raise SystemExit('TensorFlow was loaded')")
    (folder / "cut.safetensors").write_bytes(
        next((ROOT / "tests/fixtures/run_v1/checkpoints").iterdir()).read_bytes()[:-9]
    )
    return folder


BAD_INPUT = {
    "train --env Brekout": "Did you mean Breakout?",
    "train --num_envs 4": "Did you mean --num_env?",
    "train --lr": "expected one argument",
    "train --lr nan": "finite",
    "train --gamma 1.5": "limits are 0 to 1",
    "train --num_env 10000000": "limits are 1 to 1,024",
    "train --env Pendulum-v1": "discrete",
    "train --alg sarsa": "one of a2c, acktr, ppo",
    "train --config missing.toml": "No such file",
    "train --log_path /dev/null/run": "cannot write in /dev/null/run",
    "train --load_path missing": "no checkpoint",
    "train --save_path /dev/null/agent": "cannot write",
    "evaluate": "--checkpoint",
    "evaluate --random": "--env",
    "evaluate --checkpoint missing": "no checkpoint",
    "evaluate --checkpoint .": "holds no checkpoints",
    "evaluate --checkpoint {}/cut.safetensors": "truncated",
    "inspect {}/tensorflow.py": "not a checkpoint",
    "evaluate --env Pong --random --video f.avi": ".mp4, .webm, .gif",
    "evaluate --checkpoint pretrained:zaxxon": "breakout, ",
    "evaluate --checkpoint pretrained:pong --which best": "needs a run directory",
    "sweep --env Pong,Brekout": "Did you mean Breakout?",
    "sweep --env Pong,pong": "twice",
    "sweep --env Pong --seed 0-99999999999": "limited to 10,000 runs",
    "report .": "no *monitor.csv",
    "plot . --out curves.bmp": ".png, .svg, .pdf",
    "export --checkpoint missing --out p.onnx": "no checkpoint",
    "train --activation=elu": "choose a --network, or write your own",
    "train --alg=ppo2 --lr=lambda_f:f*1e-4": "add --lrschedule",
    "train --lr=lin_2.5e-4": "add --lrschedule",
    "train --no-cuda": "Did you mean --device?",
    "train --alg=der": "is --preset der",
    "train --network=CnnPolicy": "is --network cnn",
    "train --log_path b --save_path b": "taken by the run directory",
    "train --log_path b --save_path b/progress.csv": "taken by the run directory",
    "train --save_path " + "x" * 300: "too long",
    "train --callback nowhere:Mine": "there is no module nowhere",
    "train --callback json:JSONDecoder": "derive its class from agent.api.Callback",
    "trian": "Did you mean train?",
}
HELP = ["--help", "train --help"]
HELP += [
    f"{name} -h" for name in ["evaluate", "inspect", "games", "sweep", "plot", "report", "export"]
]
EACH_LINE = """
import json, os, sys
from tests.helpers import command_here
for line in json.loads(sys.argv[1]):
    result = command_here(*line.split())
    print(json.dumps([result.returncode, result.stdout, result.stderr, os.listdir()]), flush=True)
"""


@pytest.fixture(scope="module")
def answers(no_tensorflow, tmp_path_factory):
    """Status, output, errors and files made, from one process where TensorFlow cannot be loaded."""
    lines = [*BAD_INPUT, *HELP]
    out = subprocess.check_output(
        [
            sys.executable,
            "-c",
            EACH_LINE,
            json.dumps([each.format(no_tensorflow) for each in lines]),
        ],
        cwd=tmp_path_factory.mktemp("empty"),
        env=os.environ | {"PYTHONPATH": f"{no_tensorflow}:{ROOT}"},
        timeout=300,
    )
    return dict(zip(lines, map(json.loads, out.splitlines()), strict=True))


@pytest.mark.parametrize("line", BAD_INPUT)
def test_bad_input(line, answers):
    status, out, err, files = answers[line]
    assert (status, out, files) == (2, "", [])
    assert BAD_INPUT[line] in err
    assert err.count("\n") <= 2


@pytest.mark.parametrize("line", HELP)
def test_help_needs_no_tensorflow(line, answers):
    status, out, err, _ = answers[line]
    assert (status, err) == (0, "")
    assert out.startswith("usage: atari-agent")


def test_a_changed_log_is_refused_before_tensorflow(no_tensorflow, tmp_path):
    run = shutil.copytree(ROOT / "tests/fixtures/run_v1", tmp_path / "run")
    (run / "progress.csv").write_text("My run\n" + (run / "progress.csv").read_text())
    line = ["train", "--config", run / "config.toml", "--log_path", run]
    result = command(*line, environment={"PYTHONPATH": f"{no_tensorflow}:{ROOT}"})
    assert (result.returncode, result.stderr.count("\n")) == (2, 2)
    assert "line 1 is not as a run writes it" in result.stderr


@pytest.mark.slow
def test_a_baselines_command_line(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_LOGDIR", str(tmp_path))
    line = "--alg=acktr --env=PongNoFrameskip-v4 --env_type=atari --network=cnn_small --num_env=2 "
    line += (
        "--num_timesteps=4e1 --nsteps=10 --max_grad_norm=0.5 --reward_scale=1.0 --is_async=False "
    )
    line += "--save_video_interval=12 --save_video_length=10"
    result = command_here("train", *line.split())
    assert (result.returncode, result.stderr.count("is not needed")) == (0, 4)
    clips = {path.name: len(frames_of(path)) for path in (tmp_path / "videos").iterdir()}
    assert clips == {"step-000000000000.mp4": 10, "step-000000000024.mp4": 8}


def test_version():
    assert command_here("train", "--version").stdout == f"atari-agent {__version__}\n"


def test_a_table_is_printed_in_an_encoding_that_lacks_its_characters():
    result = command("report", ROOT / "examples/lab", environment={"PYTHONIOENCODING": "ascii"})
    assert (result.returncode, r"\xb1" in result.stdout) == (0, True)
