import numpy as np
import pytest

from agent.interfaces import Segments
from agent.storage.container import read_tree, write_tree
from agent.storage.segments import attach_segments, store_segments, stored_segments

SCREENS = np.random.default_rng(0).integers(256, size=(3, 50, 50, 1), dtype=np.uint8)
SEGMENT = {"frames": np.stack([SCREENS] * 40), "actions": np.arange(120).reshape(40, 3)}


def test_a_segments_frames_are_compressed_and_come_back_whole(tmp_path):
    saved = store_segments(tmp_path, {"segments": Segments(range(4, 5), lambda _: SEGMENT)})
    assert stored_segments(tmp_path)[4].stat().st_size < SEGMENT["frames"].nbytes / 20
    np.testing.assert_equal(attach_segments(tmp_path, saved)["segments"].read(4), SEGMENT)


def test_frames_that_are_not_zstandard_are_refused(tmp_path):
    saved = store_segments(tmp_path, {"segments": Segments(range(1), lambda _: SEGMENT)})
    path = stored_segments(tmp_path)[0]
    tree, _ = read_tree(path)
    write_tree(path, tree | {"frames": tree["frames"] | {"zstd": SCREENS.ravel()}})
    with pytest.raises(ValueError, match="cannot be decompressed"):
        attach_segments(tmp_path, saved)["segments"].read(0)
