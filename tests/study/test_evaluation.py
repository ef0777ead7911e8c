import json

import pytest

from tests.helpers import command, command_here
from tests.study.studies import TINY_LINE, tiny_run


def test_each_result_is_kept_with_its_run_and_only_what_has_changed_is_played_again(tmp_path):
    runs = [tiny_run(tmp_path / name, seed=seed) for seed, name in enumerate(["a", "more/b"])]
    line = ["evaluate", "--episodes=2", "--num_env=1", "--checkpoint"]
    result = command_here(*line, tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    assert [text.split()[0] for text in result.stdout.splitlines()] == ["a", "more/b"]
    kept = [run / "evaluation.json" for run in runs]
    alone = json.loads(command_here(*line, runs[1], "--json").stdout)
    assert json.loads(kept[1].read_text()).items() >= alone.items()

    written = kept[0].stat().st_mtime_ns
    tiny_run(runs[1], seed=1, num_timesteps=900)
    reports = json.loads(command_here(*line, tmp_path, "--json").stdout)
    assert reports == [json.loads(path.read_text()) for path in kept]
    assert (kept[0].stat().st_mtime_ns, reports[1]["agent_steps"] >= 900) == (written, True)

    for path in (runs[0] / "checkpoints").iterdir():
        path.write_bytes(b"damaged")
    result = command_here(*line, tmp_path, "--seed=5")
    assert result.returncode == 1
    assert "1 of 2 runs could not be evaluated" in result.stderr
    assert json.loads(kept[1].read_text())["seed"] == 5
    assert "--view is for one agent" in command_here(*line, tmp_path, "--view").stderr


@pytest.mark.parametrize("given", [".", "a"], ids=["the folder", "the run"])
def test_a_quick_look_never_replaces_a_fuller_result(given, tmp_path):
    kept = tiny_run(tmp_path / "a") / "evaluation.json"

    def evaluate(*flags):
        result = command_here("evaluate", "--num_env=1", "--checkpoint", tmp_path / given, *flags)
        assert result.returncode == 0
        saved = json.loads(kept.read_text())
        return len(saved["scores"]), saved["protocol"]["max_frames"], "stays" in result.stderr

    assert evaluate("--episodes=4", "--max_frames=5") == (4, 5, False)
    assert evaluate("--episodes=2") == (2, 18_000, False)
    assert evaluate("--episodes=1") == (2, 18_000, True)
    assert evaluate("--episodes=3", "--max_frames=5") == (2, 18_000, True)
    assert evaluate("--episodes=3") == (3, 18_000, False)


SCALED = """import gymnasium

class Scaled(gymnasium.ObservationWrapper):
    def observation(self, observation):
        return {} * observation
"""


@pytest.mark.slow
def test_only_the_code_that_a_run_was_trained_with_gives_its_result(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source, kept = tmp_path / "scaled.py", tmp_path / "runs/a/evaluation.json"
    source.write_text(SCALED.format("1"))
    wrapper = "--wrapper=scaled:Scaled"
    assert command("train", *TINY_LINE.split(), wrapper, "--log_path=runs/a").returncode == 0

    def evaluate(*flags):
        result = command("evaluate", wrapper, "--episodes=2", "--num_env=1", "--json", *flags)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    evaluate("--checkpoint=runs")
    written = kept.stat().st_mtime_ns
    evaluate("--checkpoint=runs", "--allow_code_change")  # answered by the kept result
    source.write_text(SCALED.format("-1"))
    (of_folder,) = evaluate("--checkpoint=runs", "--allow_code_change")
    of_run = evaluate("--checkpoint=runs/a", "--allow_code_change")
    assert of_folder["edited_parts"] == of_run["edited_parts"] == ["scaled:Scaled"]
    assert kept.stat().st_mtime_ns == written
