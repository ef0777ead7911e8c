import json

import pytest

from tests.helpers import command_here
from tests.study.studies import tiny_run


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
