"""A file with a good checksum, whose parts do not fit each other."""

import numpy as np
import pytest

from agent.storage.container import read_tree, write_tree
from tests.helpers import ROOT, command_here

NO_WEIGHTS = {"policy/kernel": np.zeros((3 * 10**9, 0), "f4"), "policy/bias": np.zeros(0, "f4")}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"spaces.action_names": list("abc")}, r"policy/"),
        ({"spaces.observation_shape": [5]}, "policy/kernel has the shape (2, 4)"),
        ({"spaces.observation_shape": [2, 2]}, "no game has observations of shape (2, 2)"),
        ({"spaces.action_names": []}, "it has no actions"),
        (
            {
                "spaces.observation_shape": [3 * 10**9],
                "spaces.action_names": [],
                "policy.weights": NO_WEIGHTS,
            },
            "no game has",
        ),
        ({"config.network": "mlp"}, "where the network has"),
        ({"policy.weights": {}}, "linear has a weight policy/bias, and the file none"),
        ({"policy.statistics.mean": np.zeros(3)}, "mean has the shape (3,)"),
        ({"policy.statistics.variance": -np.ones(2)}, "statistics are not possible"),
        ({"policy.leader": 7}, "leader is not one of its members"),
    ],
)
def test_it_is_refused_by_every_command(changes, message, tmp_path):
    tree, _ = read_tree(next((ROOT / "tests/fixtures/run_v1_ars/checkpoints").iterdir()))
    for path, value in changes.items():
        *branches, leaf = path.split(".")
        node = tree
        for branch in branches:
            node = node[branch]
        node[leaf] = value
    write_tree(file := tmp_path / "agent.safetensors", tree)
    for words in (("evaluate",), ("export", "--out", tmp_path / "p.onnx")):
        refused = command_here(*words, "--checkpoint", file)
        assert (refused.returncode, message in refused.stderr) == (2, True), refused.stderr
