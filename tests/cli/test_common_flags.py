import json

import pytest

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
        (None, "Unable to open flagfile"),
        (FLAGS.encode("utf-16"), "not UTF-8"),
        (b"--num-envs=3", "Did you mean --num_env?"),
        (b"--env 'Pong", "No closing quotation"),
        (b"--verbosity=loud", "verbosity"),
    ],
)
def test_a_bad_flagfile_is_refused_with_the_reason(saved, message, tmp_path):
    if saved:
        (tmp_path / "flags").write_bytes(saved)
    result = command_here("train", f"--flagfile={tmp_path / 'flags'}")
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert message in result.stderr


def test_verbosity_hides_warnings_or_adds_details(tmp_path):
    train = ["train", "--alg=ars", "--env=CartPole-v1", "--num_timesteps=1"]
    for name in "ab":
        loud = command_here(*train, "--log_path", tmp_path / name, "--verbosity=1")
    assert "detail: saved " in loud.stderr
    assert "warning: " in command_here("report", tmp_path).stderr  # one seed twice
    quiet = command_here("report", tmp_path, "--verbosity", "-2", "--json")
    assert (quiet.stderr, json.loads(quiet.stdout)["methods"]) == ("", ["ars"])
    assert not command_here(*train, "--log_path", tmp_path / "c").stderr
