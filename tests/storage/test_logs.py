import json

import pytest
from hypothesis import given, strategies

from agent.errors import BadInput
from agent.interfaces import FinishedEpisode
from agent.storage.logs import (
    EVENTS,
    MONITOR,
    PROGRESS,
    RunLogs,
    marks_as_state,
    read_rows,
    saved_marks,
    verify_logs,
)
from agent.storage.migrations import migrate_checkpoint
from tests.helpers import events, rows, snapshot


def opened(directory, marks, warn=pytest.fail):
    return RunLogs(directory, "PongNoFrameskip-v4", {"lr": 0.5, "alg": "a2c"}, marks, warn)


def log(logs, step, **more):
    logs.write_episodes([FinishedEpisode(step + 0.5, 7, False)], step, 1.25)
    logs.write_progress({"total_timesteps": step, "loss": 0.25, **more})


def without_checksums(state):
    """The marks of a checkpoint of version 0.1."""
    training = {"logs": state["logs"], "algorithm": {}, "tally": {}}
    tree = {"config": {"num_timesteps": 9}, "agent_steps": 1, "policy": {}, "training": training}
    return saved_marks(migrate_checkpoint(tree)["training"])


@pytest.fixture(params=["checksums", "counts"])
def marks(request, tmp_path):
    """Of logs that have a row before the checkpoint, and one after it."""
    logs = opened(tmp_path, {})
    log(logs, 1)
    state = marks_as_state(logs.mark())
    log(logs, 2)
    logs.close()
    return saved_marks(state) if request.param == "checksums" else without_checksums(state)


@pytest.mark.parametrize(("cut", "zeros"), [(0, 0), (1, 0), (3, 0), (3, 20), (0, 20)])
def test_rolling_back_drops_later_rows_and_torn_ends(cut, zeros, marks, tmp_path):
    for name in (PROGRESS, MONITOR, EVENTS):
        data = (tmp_path / name).read_bytes()
        (tmp_path / name).write_bytes(data[: len(data) - cut] + bytes(zeros))

    logs = opened(tmp_path, marks)
    log(logs, 3)
    logs.close()
    opened(tmp_path, logs.mark()).close()  # the checksums go on from where they were
    assert [row["total_timesteps"] for row in rows(tmp_path / PROGRESS)] == ["1", "3"]
    heading, *lines = (tmp_path / MONITOR).read_text().splitlines()
    assert json.loads(heading[1:])["env_id"] == "PongNoFrameskip-v4"
    assert lines == ["r,l,t,total_timesteps,capped", "1.5,7,1.250,1,0", "3.5,7,1.250,3,0"]
    assert [each for each in events(tmp_path) if each[1] == "loss"] == [
        (1, "loss", "0.25"),
        (3, "loss", "0.25"),
    ]


CHANGES = {
    "cr": lambda data: data.replace(b"\n", b"\r"),
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "semicolons": lambda data: data.replace(b",", b";"),
    "utf-16": lambda data: data.decode().encode("utf-16"),
    "title": lambda data: b"My run\n" + data,
    "index": lambda data: b"".join(b"0," + line for line in data.splitlines(keepends=True)),
    "note": lambda data: data + b"tried on Monday\n",
    "unfinished note": lambda data: data + b"tried on Monday",
    "wider row": lambda data: data + b"1,2,3,4,5,6\n",
    "blank line": lambda data: data + b"\n",
    "extra separator": lambda data: data.replace(b"\n", b",\n"),
    "shorter": lambda data: b"".join(data.splitlines(keepends=True)[:-2]),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("name", [PROGRESS, MONITOR])
def test_a_changed_log_is_refused_and_no_log_is_touched(name, change, marks, tmp_path):
    (tmp_path / name).write_bytes(CHANGES[change]((tmp_path / name).read_bytes()))
    before = snapshot(tmp_path)
    with pytest.raises(BadInput, match=rf"(?s){name} has been changed.* mv .*{name}\.changed"):
        opened(tmp_path, marks)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("marks", ["checksums"], indirect=True)
@pytest.mark.parametrize("changed", ["9.5,7", "1.5,7.0"])
def test_one_changed_number_is_found(changed, marks, tmp_path):
    (tmp_path / MONITOR).write_text((tmp_path / MONITOR).read_text().replace("1.5,7", changed))
    with pytest.raises(BadInput, match="its checksum differs"):
        opened(tmp_path, marks)


def test_foreign_bytes_after_the_events_are_kept(marks, tmp_path):
    (tmp_path / EVENTS).write_bytes((tmp_path / EVENTS).read_bytes() + b"a note of some length")
    with pytest.raises(BadInput, match="more than TensorBoard's events"):
        opened(tmp_path, marks)


def test_a_crash_at_any_byte_after_the_first_checkpoint_is_rolled_back(tmp_path):
    logs = opened(tmp_path, {})
    log(logs, 1, small=-1e-9, undefined=float("nan"), large=float("-inf"), **{"é, x": 1})
    logs.close()
    for name in (PROGRESS, MONITOR):
        data = (tmp_path / name).read_bytes()
        for size in range(len(data) + 1):
            (tmp_path / name).write_bytes(data[:size])
            assert verify_logs(tmp_path, {}) == dict.fromkeys(logs.mark(), (0, 0, 0))


def test_missing_or_empty_logs_start_again_with_a_warning(marks, tmp_path):
    (tmp_path / MONITOR).unlink()
    (tmp_path / PROGRESS).write_bytes(b"")
    warnings = []
    logs = opened(tmp_path, marks, warnings.append)
    log(logs, 3)
    logs.close()
    assert len(warnings) == 2
    assert rows(tmp_path / PROGRESS) == [{"total_timesteps": "3", "loss": "0.25"}]
    assert [row["r"] for row in rows(tmp_path / MONITOR)] == ["3.5"]


def test_a_late_column_goes_to_tensorboard_with_one_warning(marks, tmp_path):
    warnings = []
    logs = opened(tmp_path, marks, warnings.append)
    for step in (3, 4):
        log(logs, step, late=2.0)
    logs.close()
    assert ["only TensorBoard gets late" in warning for warning in warnings] == [True]
    assert rows(tmp_path / PROGRESS)[-1] == {"total_timesteps": "4", "loss": "0.25"}
    assert [step for step, tag, _ in events(tmp_path) if tag == "late"] == [3, 4]


def test_tensorboard_gets_the_settings_once(marks, tmp_path):
    from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
    from tensorboard.plugins.hparams import metadata

    opened(tmp_path, marks).close()
    (content,) = (
        value.metadata.plugin_data.content
        for event in LegacyEventFileLoader(str(tmp_path / EVENTS)).Load()
        for value in event.summary.value
        if value.tag == metadata.SESSION_START_INFO_TAG
    )
    settings = metadata.parse_session_start_info_plugin_data(content).hparams
    assert (settings["lr"].number_value, settings["alg"].string_value) == (0.5, "a2c")


@given(strategies.lists(strategies.floats() | strategies.integers(-(10**12), 10**12), min_size=1))
def test_no_number_that_a_run_writes_is_taken_for_a_change(tmp_path_factory, numbers):
    logs = opened(directory := tmp_path_factory.mktemp("logs"), {})
    for number in numbers:
        logs.write_episodes([FinishedEpisode(number, 7, True)], 1, 0.0)
        logs.write_progress({"total_timesteps": 1, "loss": number})
    logs.close()
    counts = without_checksums(marks_as_state(logs.mark()))
    assert verify_logs(directory, counts) == logs.mark()


def test_rows_are_read_whole_from_a_file_that_is_still_being_written(tmp_path):
    path = tmp_path / PROGRESS
    assert read_rows(path) == []
    path.write_text("step,x,note\n1,5,a\n2,0.125,b\n3,7,c\n4,7")
    assert read_rows(path, "x") == [{"x": 5}, {"x": 0.125}, {"x": 7}]
    assert read_rows(path, "step", tail_bytes=12) == [{"step": 3}]
    assert read_rows(path, "step", tail_bytes=12, growing=False) == [{"step": 3}, {"step": 4}]
    assert read_rows(path) == []  # a note is not a number
