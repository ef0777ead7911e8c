import json

import pytest

from agent.cli.common_flags import apply_common_flags
from agent.cli.flags import Parser, parse_flags
from agent.cli.train import training_settings
from agent.errors import BadInput
from tests.helpers import command_here, latest

FLAGS = (
    "# a comment\n--alg=ars\n--env CartPole-v1  # another\n\n--directions=2\n--num_timesteps=1\n"
)


@pytest.mark.parametrize("saved", [FLAGS, "\ufeff" + FLAGS, FLAGS.replace("\n", "\r\n")])
def test_a_flagfile_counts_as_typed_in_its_place(saved, tmp_path):
    (file := tmp_path / "my flags").write_bytes(f"{saved}--seed=1\n--lr 0.5".encode())
    run = tmp_path / "a run"
    result = command_here("train", "--seed=2", "--flagfile", file, "--lr=0.25", "--log_path", run)
    config = latest(run).config
    assert (result.returncode, config.directions, config.seed, config.lr) == (0, 2, 1, 0.25)


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (None, "cannot read the flagfile"),
        (b" \n", "holds no flags"),
        (b"# --env Pong\n", "holds no flags"),
        (b"--log_path=$HOME/runs", "variables and commands are not expanded"),
        (b"--log_path=runs/my run", "unexpected argument 'run'"),
        (b"--flagfile flags", "names itself"),
        pytest.param(b"--seed=1\n" * 120_000, "larger than 1 MB", id="large"),
        (FLAGS.encode("utf-16"), "not UTF-8"),
        (b"--num-envs=3", "Did you mean --num_env?"),
        (b"--env 'Pong", "No closing quotation"),
        (b"--verbosity=loud", "verbosity"),
    ],
)
def test_a_bad_flagfile_is_refused_with_the_reason(saved, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if saved:
        (tmp_path / "flags").write_bytes(saved)
    result = command_here("train", f"--flagfile={tmp_path / 'flags'}")
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert message in result.stderr


def training_flags(*words):
    words = apply_common_flags(words)
    return parse_flags(Parser("train", None), training_settings(words), words)


@pytest.mark.parametrize(
    ("saved", "expected"),
    [
        ("--log_path=runs/a  # first try", {"log_path": "runs/a"}),
        ("--log_path=runs/a --seed=3", {"log_path": "runs/a", "seed": 3}),
        ('--log_path="runs/my run"', {"log_path": "runs/my run"}),
        ("--log_path runs/a#1 # Ann's", {"log_path": "runs/a#1"}),
        ("--log_path 'a #$1'", {"log_path": "a #$1"}),
        ("--log_path my\\ run \\\r\n  --seed 3\\\n", {"log_path": "my run", "seed": 3}),
        ("# --lr 1 \\\n--seed 3", {"seed": 3}),
        pytest.param("".join(f"--seed {n}\n" for n in range(30_000)), {"seed": 29_999}, id="long"),
    ],
)
def test_a_flagfile_is_read_as_a_shell_would(saved, expected, tmp_path):
    (tmp_path / "flags").write_bytes(saved.encode())
    assert training_flags(f"--flagfile={tmp_path / 'flags'}") == expected


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("--learning_rate", "--lr"),
        ("--gae-lambda", "--lam"),
        ("--n_epochs", "--noptepochs"),
        ("--env-id", "--env"),
        ("-lr", "--lr"),
    ],
)
def test_another_trainers_flag_is_answered_with_ours(theirs, ours):
    with pytest.raises(BadInput, match=rf"unknown flag {theirs}\. Did you mean {ours}\?"):
        training_flags(theirs, "1")


def test_one_error_names_every_unknown_flag():
    with pytest.raises(BadInput) as caught:
        training_flags("--algo", "ppo", "--seed", "1", "--n-steps=4", "--zork")
    assert str(caught.value) == (
        "unknown flag --algo. Did you mean --alg? Also unknown: --n-steps. Did you mean --nsteps? "
        "Also unknown: --zork. See --help."
    )


def test_verbosity_hides_warnings_or_adds_details(tmp_path):
    train = ["train", "--alg=ars", "--env=CartPole-v1", "--num_timesteps=1"]
    for name in "ab":
        loud = command_here(*train, "--log_path", tmp_path / name, "--verbosity=1")
    assert "detail: saved " in loud.stderr
    assert "warning: " in command_here("report", tmp_path).stderr  # one seed twice
    quiet = command_here("report", tmp_path, "--verbosity", "-2", "--json")
    assert (quiet.stderr, json.loads(quiet.stdout)["methods"]) == ("", ["ars"])
    assert not command_here(*train, "--log_path", tmp_path / "c").stderr
