"""docs/sb3_cleanrl.md, held against the answers that their names really get."""

import re
import runpy

import gymnasium
import pytest

from agent import api, errors
from agent.config.learners import settings_for
from agent.config.schema import keyword
from tests.helpers import ROOT, command_here

PAGE = (ROOT / "docs/sb3_cleanrl.md").read_text()
SAME, TABLE = PAGE.partition("## Settings")[2].partition("\n## ")[0].split("\n\n| There")
RENAMED = {
    theirs: re.match(r"`?(\w+( needed)?)", ours)[1]
    for names, ours in re.findall(r"(?m)^\| (`.*?) \| (.*?) \|", TABLE)
    for theirs in re.findall("`(.*?)`", names)
}


@pytest.mark.parametrize(("theirs", "ours"), RENAMED.items())
def test_their_name_is_answered_as_on_the_page(theirs, ours, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flag, name = theirs if theirs[0] == "-" else f"--{theirs}", keyword(theirs)
    result = command_here("train", "--alg=ppo", "--env=CartPole-v1", flag, "1")
    assert result.returncode == 2
    answers = [result.stderr]
    if ours != "config":  # which is no setting, so a file cannot hold it
        (tmp_path / "theirs.toml").write_text(f"{name} = 1")
        for settings in ({name: 1}, {"config": "theirs.toml"}):
            with pytest.raises(api.BadInput) as caught:
                api.learn("CartPole-v1", alg="ppo", **settings)
            answers.append(str(caught.value))
            assert "--" not in answers[-1]
    assert all(re.search(rf"\b{ours}\b", answer) for answer in answers), answers
    assert not (tmp_path / "runs").exists()


def test_the_pages_leave_out_no_name_that_needs_advice():
    baselines = re.findall(r"`--(\w+)`", (ROOT / "docs/baselines.md").read_text())
    assert {*" ".join(errors._ADVICE).split()} <= {*map(keyword, RENAMED), *baselines}


def test_the_names_that_are_said_to_be_the_same_are_settings():
    names = re.findall("`(.*?)`", re.sub(r"\(.*?\)", "", SAME))
    assert len(names) > 10
    assert set(names) <= settings_for().keys()


def test_advice_is_given_only_where_it_can_be_followed():
    assert command_here("report", "--target-kl=1").stderr.endswith("--target-kl. See --help.\n")
    with pytest.raises(api.BadInput, match=r"not of a2c: leave it out\.$"):
        api.learn("CartPole-v1", batch_size=64)


@pytest.mark.parametrize("make", [gymnasium.make, gymnasium.make_vec])
def test_an_environment_object_is_answered_with_what_to_write(make):
    with pytest.raises(api.BadInput, match=r"Give its id, .* or a function that makes one"):
        api.learn(make("CartPole-v1"))


def test_make_env_takes_a_games_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with api.make_env("Pong", max_frames=40) as env:
        assert env.reset(seed=0)[0].shape == (84, 84, 4)
        assert any(env.step(0)[3] for _ in range(10))
    assert api.make_env("CartPole-v1").reset(seed=0)[0].shape == (4,)
    (tmp_path / "Pong").mkdir()
    for path in ("Pong", "runs/Pong"):
        with pytest.raises(api.BadInput, match="no checkpoint"):
            api.make_env(path)


@pytest.mark.slow
def test_the_example_on_the_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "from_the_page.py").write_text(re.search("(?s)```python\n(.*?)```", PAGE)[1])
    names = runpy.run_path("from_the_page.py")
    assert (names["result"].score > 40, names["reward"]) == (True, 1)  # random play scores 22
