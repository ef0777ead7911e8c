"""With the real clients: MLflow on SQLite, W&B offline, and ports that the tests hold."""

import json
import os
import shutil
import socket
import sqlite3
import struct
import sys
from collections import Counter
from contextlib import closing
from unittest.mock import Mock

import psutil
import pytest

from agent import api, tracking
from agent.config.feasibility import tracker_names
from agent.training.callbacks import trackers
from tests.helpers import command, command_here, flags, outcome, rows, train_here
from tests.study.studies import TINY, TINY_LINE, tiny_run


@pytest.fixture(autouse=True)
def _nothing_leaves_this_machine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("MLFLOW_TRACKING_URI", "MLFLOW_EXPERIMENT_NAME", "WANDB_DIR", "WANDB_NAME"):
        monkeypatch.delenv(name, raising=False)
    for name in ("WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    for name in ("MLFLOW_DISABLE_TELEMETRY", "DO_NOT_TRACK"):
        monkeypatch.setenv(name, "true")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(trackers, "LAST_ROWS_SECONDS", 120)  # a busy machine is not a hung tracker


def mlflow(query, *values):
    with closing(sqlite3.connect("mlflow.db")) as store:
        return store.execute(query, values).fetchall()


def mlflow_curve(run_name, key):
    query = "select step, value from metrics join runs using (run_uuid) where name = ? and key = ?"
    return mlflow(f"{query} order by step", run_name, key)


def wandb_records(run):
    """Its offline files are LevelDB logs: blocks of 32 KB, and a header for each fragment."""
    from wandb.proto.wandb_internal_pb2 import Record

    for path in sorted(run.glob("tracking/wandb/offline-run-*/*.wandb")):
        data, position, whole = path.read_bytes(), 7, b""
        while position + 7 <= len(data):
            if (left := -position % 32768) < 7:
                position += left
            length, kind = struct.unpack_from("<HB", data, position + 4)
            whole += data[position + 7 : (position := position + 7 + length)]
            if kind in (1, 4):  # a whole record, or its last fragment
                yield Record.FromString(whole)
                whole = b""


def as_dictionary(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def curve(table, column):
    return [(int(row["total_timesteps"]), float(row[column])) for row in rows(table)]


def test_names_are_read_in_any_case_and_once():
    assert tracker_names(" WandB, mlflow,wandb,") == ["wandb", "mlflow"]


def test_an_unknown_name_or_a_missing_extra_is_refused(tmp_path, monkeypatch):
    result = command_here("train", *flags(track="mlflwo", **TINY))
    assert result.returncode == 2
    assert "Did you mean mlflow?" in result.stderr
    (tmp_path / "path/wandb").mkdir(parents=True)  # as the client leaves it; not the package
    with monkeypatch.context() as patch:
        patch.delitem(sys.modules, "wandb", raising=False)
        patch.setattr(sys, "path", [str(tmp_path / "path")])
        result = command_here("train", *flags(track="wandb", **TINY))
    assert result.returncode == 2
    assert "needs the extra `wandb`" in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["path"]


def test_a_table_gives_each_step_once_though_it_is_torn_or_cut_back(tmp_path):
    path = tmp_path / "progress.csv"
    for text, after, expected in [
        ("", 1, []),
        ("1,5\n2,nan\n3,0.125\n4,7", 1, [(2,), (3, 0.125)]),
        ("1,5\n", 3, []),
        ("1,5\n2,\n3,0.5\n4,75\n4,75\n", 3, [(4, 75)]),
        ("".join(f"{step},1\n" for step in range(5000)), 3, [(n, 1) for n in range(4, 5000)]),
    ]:
        path.write_text(f"total_timesteps,x\n{text}")
        assert [tuple(row.values()) for row in tracking.rows_after(path, after)] == expected
    path.write_text("total_timesteps;x\n1;5\n")
    with pytest.raises(ValueError, match="not as the run wrote it"):
        tracking.rows_after(path, 0)


def test_a_copy_of_a_run_is_tracked_by_itself_and_a_moved_one_goes_on(tmp_path):
    def id_of(name):
        return tracking.run_id(tmp_path / name, "mlflow")

    (tmp_path / "a/tracking").mkdir(parents=True)
    first = id_of("a")
    shutil.copytree(tmp_path / "a", tmp_path / "copy")
    assert id_of("copy") == id_of("copy") != first
    (tmp_path / "a").rename(tmp_path / "moved")
    assert id_of("moved") == first


@pytest.mark.slow
def test_a_resumed_run_is_one_tracked_run_with_each_row_once(tmp_path, capsys):
    settings = {"env": "Pong", "network": "cnn_compact", "frame_size": 42, "num_env": 2}
    settings |= {"log_interval": 1, "save_interval": 4, "lrschedule": "constant"}
    settings |= {"eval_interval": 50, "eval_episodes": 1, "max_frames": 200}
    tracked = {"track": "mlflow,wandb", "save_video_interval": 20, "save_video_length": 4}

    class Crash(api.Callback):
        def on_update(self, run):
            if run.steps == 70:  # two rows after a checkpoint
                raise ValueError

    run = tmp_path / "run"
    with pytest.raises(api.RunFailure):
        api.learn(log_path=run, num_timesteps=80, callbacks=[Crash], **settings, **tracked)
    assert mlflow("select status from runs") == [("FAILED",)]
    api.learn(log_path=run, num_timesteps=120, **settings, **tracked)
    assert "warning" not in capsys.readouterr().err
    train_here(tmp_path / "plain", num_timesteps=120, **settings)
    assert outcome(run) == outcome(tmp_path / "plain")

    losses = curve(run / "progress.csv", "value_loss")
    scores = curve(run / "evaluations.csv", "eval_mean")
    videos = sorted(path.read_bytes() for path in run.glob("videos/*"))
    assert (len(losses), len(scores), len(videos)) == (12, 2, 3)

    assert mlflow("select name, status from runs") == [("run", "FINISHED")]
    assert (mlflow_curve("run", "value_loss"), mlflow_curve("run", "eval_mean")) == (losses, scores)
    budget = "select value from {} where key = 'num_timesteps'"
    assert mlflow(budget.format("params")) + mlflow(budget.format("tags")) == [("80",), ("120",)]
    assert sorted(path.read_bytes() for path in tmp_path.glob("mlruns/**/*.mp4")) == videos

    records = list(wandb_records(run))
    assert not any(record.environment.ByteSize() for record in records)
    assert {(r.run.host, r.run.git.ByteSize()) for r in records if r.HasField("run")} == {
        ("atari-agent", 0)
    }
    assert not list(run.glob("tracking/**/requirements.txt"))
    ids = Counter(record.run.run_id for record in records if record.HasField("run"))
    assert list(ids) == [(run / "tracking/wandb.id").read_text()]
    history = [as_dictionary(record.history.item) for record in records]
    for step, name, expected in [
        ("total_timesteps", "value_loss", losses),
        ("eval_timesteps", "eval_mean", scores),
    ]:
        assert [(row[step], row[name]) for row in history if name in row] == expected
    config = as_dictionary(item for record in records for item in record.config.update)
    assert (config["network"], config["num_timesteps"]) == ("cnn_compact", 120)
    assert sorted(path.read_bytes() for path in run.glob("tracking/wandb/off*/**/*.mp4")) == videos


@pytest.mark.slow
def test_a_tracker_that_is_down_or_hangs_gets_the_run_later(tmp_path, monkeypatch, capsys):
    expected, children = outcome(tiny_run(tmp_path / "plain")), psutil.Process().children()
    with socket.socket() as server, monkeypatch.context() as patch:
        server.bind(("127.0.0.1", 0))  # until it listens, it refuses
        patch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{server.getsockname()[1]}")
        result = command_here("train", *flags(log_path="down", track="mlflow", **TINY))
        assert result.returncode == 0
        assert "mlflow failed (see down/tracking/mlflow.log)" in result.stderr
        server.listen()  # and never answers
        patch.setattr(trackers, "LAST_ROWS_SECONDS", 3)
        tiny_run(tmp_path / "hung", track="mlflow")
        assert "mlflow did not answer in time" in capsys.readouterr().err
    assert outcome(tmp_path / "down") == outcome(tmp_path / "hung") == expected
    assert set(psutil.Process().children()) <= set(children)

    run = tiny_run(tmp_path / "hung", track="mlflow")
    assert mlflow_curve("hung", "return_mean") == curve(run / "progress.csv", "return_mean") != []


@pytest.mark.slow
def test_the_runs_of_a_sweep_share_a_new_store(tmp_path):
    line = [*TINY_LINE.split(), "--seed=0,1", "--jobs=2", "--track=mlflow", "--log_path=sweep"]
    result = command("sweep", *line)
    assert result.returncode == 0, result.stderr
    names = [f"CartPole-v1-ars-{seed}" for seed in (0, 1)]
    assert mlflow("select name, status from runs order by name") == [(n, "FINISHED") for n in names]
    for name in names:
        expected = curve(tmp_path / "sweep" / name / "progress.csv", "return_mean")
        assert mlflow_curve(name, "return_mean") == expected


def test_a_clients_telemetry_is_off_unless_the_user_turns_it_on(monkeypatch):
    monkeypatch.setattr(os, "environ", {"WANDB_HOST": "mine"})
    monkeypatch.setattr(tracking, "MlflowTracker", Mock(side_effect=SystemExit))
    with pytest.raises(SystemExit):
        tracking.serve(Mock(), "mlflow", None, {})
    names = ("MLFLOW_DISABLE_TELEMETRY", "WANDB_ERROR_REPORTING", "WANDB_HOST")
    assert [os.environ[name] for name in names] == ["true", "false", "mine"]
