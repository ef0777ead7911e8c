import json
import os
import shutil
import tracemalloc

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

from agent.errors import BadInput, NotFinite
from agent.storage.checkpoint import Checkpoint
from agent.storage.container import read_tree, write_tree
from agent.storage.finding import find_checkpoint, list_checkpoints
from tests.helpers import latest

TREE = {"a": {"b/c": np.arange(6.0).reshape(2, 3).T, "n": 3}, "s": np.float32(2), "t": [None, "é"]}


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    path = tmp_path_factory.mktemp("tree") / "tree.safetensors"
    write_tree(path, TREE)
    return path


def with_header(path, change):
    data = path.read_bytes()
    length = int.from_bytes(data[:8], "little")
    header = json.loads(data[8 : 8 + length])
    change(header)
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data[8 + length :]


def test_a_tree_round_trips_and_is_plain_safetensors(small):
    np.testing.assert_equal(read_tree(small), (TREE, 2))
    assert set(safetensors.numpy.load_file(small)) == {"a.b/c", "s"}


@given(st.data())
def test_any_changed_bit_or_lost_tail_is_noticed(small, data):
    original, damaged = small.read_bytes(), small.with_name("damaged")
    place = data.draw(st.integers(0, len(original) - 1))
    flipped = bytearray(original)
    flipped[place] ^= 1 << data.draw(st.integers(0, 7))
    for content in (flipped, original[:place]):
        damaged.write_bytes(content)
        with pytest.raises(BadInput):
            read_tree(damaged)


def test_a_newer_format_says_which_version_it_needs(small, tmp_path):
    newer = with_header(small, lambda header: header["__metadata__"].update(format_version="7"))
    (tmp_path / "f").write_bytes(newer)
    with pytest.raises(BadInput, match="format version 7; this one reads up to version 2"):
        read_tree(tmp_path / "f")


@pytest.mark.parametrize(
    "lie", ["header length", "shape", "file size", "nesting", "foreign", "pipe"]
)
def test_a_lying_file_is_refused_in_little_memory(lie, small, tmp_path):
    path = tmp_path / "f"
    if lie == "pipe":
        os.mkfifo(path)
    else:
        contents = {
            "header length": (2**60).to_bytes(8, "little") + b"{}",
            "shape": with_header(small, lambda header: header["s"].update(shape=[10**6] * 2)),
            "file size": small.read_bytes(),
            "nesting": (10**5).to_bytes(8, "little") + b"[" * 10**5,
            "foreign": safetensors.numpy.save({"w": np.zeros(2)}),
        }
        path.write_bytes(contents[lie])
    if lie == "file size":
        os.truncate(path, 2**36)
    tracemalloc.start()
    with pytest.raises(BadInput, match=str(path)):
        read_tree(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**7


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda tree: tree["config"].update(num_env=10**9), "num_env.*out of range"),
        (lambda tree: tree["config"].update(network="huge"), "huge"),
        (lambda tree: tree["spaces"].update(observation_shape=[10**5] * 3), "no game has"),
        (lambda tree: tree.pop("policy"), "does not hold"),
    ],
)
def test_a_whole_file_with_absurd_content_is_refused(change, message, assault_run, tmp_path):
    tree, _ = read_tree(latest(assault_run).path)
    change(tree)
    write_tree(tmp_path / "f", tree)
    with pytest.raises(BadInput, match=message):
        Checkpoint.read(tmp_path / "f")


def test_nothing_that_is_not_finite_replaces_a_good_file(small):
    with pytest.raises(NotFinite, match=r"a\.w is not finite"):
        write_tree(small, {"a": {"w": np.array([np.nan])}})
    assert read_tree(small)[0]["a"]["n"] == 3


def test_data_is_flushed_before_the_rename_and_the_directory_after(tmp_path, monkeypatch):
    path, seen = tmp_path / "f", []
    monkeypatch.setattr(os, "fsync", lambda fd: seen.append((os.fstat(fd), path.exists())))
    write_tree(path, TREE)
    assert [(stat.st_ino, renamed) for stat, renamed in seen] == [
        (path.stat().st_ino, False),
        (tmp_path.stat().st_ino, True),
    ]
    assert seen[0][0].st_size == path.stat().st_size


def test_a_damaged_checkpoint_gives_way_to_the_one_before(assault_run, tmp_path):
    run, warnings = shutil.copytree(assault_run, tmp_path / "run"), []
    newest, before, *_ = list_checkpoints(run / "checkpoints")
    os.truncate(newest, 100_000)
    assert find_checkpoint(run, warnings.append).path == before
    assert len(warnings) == 1
    assert newest.name in warnings[0]
