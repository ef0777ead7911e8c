import json

import pytest

from agent.interfaces import FinishedGame
from agent.runs.logs import EVENTS, RunLogs
from tests.helpers import events, rows


def log(logs, step):
    logs.write_games([FinishedGame(step + 0.5, 7, False)], step, 1.25)
    logs.write_progress({"total_timesteps": step, "loss": 0.25})


@pytest.mark.parametrize("resaved", [False, True])
def test_rolling_back_drops_later_rows_and_torn_ends(resaved, tmp_path):
    logs = RunLogs(tmp_path, "PongNoFrameskip-v4", {}, pytest.fail)
    log(logs, 1)
    marks = logs.mark()
    log(logs, 2)
    logs.close()
    for name in ("progress.csv", "0.monitor.csv", EVENTS):
        data = (tmp_path / name).read_bytes()[:-3]
        if resaved and name != EVENTS:
            data = data.replace(b"\n", b"\r\n\r\n")
        (tmp_path / name).write_bytes(data)

    logs = RunLogs(tmp_path, "PongNoFrameskip-v4", marks, pytest.fail)
    log(logs, 3)
    logs.close()
    assert [row["total_timesteps"] for row in rows(tmp_path / "progress.csv")] == ["1", "3"]
    heading, *lines = (tmp_path / "0.monitor.csv").read_text().replace("\n\n", "\n").splitlines()
    assert json.loads(heading[1:])["env_id"] == "PongNoFrameskip-v4"
    assert lines == ["r,l,t,total_timesteps,capped", "1.5,7,1.250,1,0", "3.5,7,1.250,3,0"]
    assert [each for each in events(tmp_path) if each[1] == "loss"] == [
        (1, "loss", "0.25"),
        (3, "loss", "0.25"),
    ]


def test_deleted_logs_start_again_with_a_warning(tmp_path):
    warnings = []
    logs = RunLogs(tmp_path, "x", {"progress": 5, "monitor": 9, "events": 5}, warnings.append)
    log(logs, 3)
    logs.close()
    assert len(warnings) == 3
    assert rows(tmp_path / "progress.csv") == [{"total_timesteps": "3", "loss": "0.25"}]
