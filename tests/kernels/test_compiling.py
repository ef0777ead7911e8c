"""Compiling for other processors, and keeping the result."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.helpers import ROOT, finish

FORWARD = """
import numpy as np
from agent.kernels.layout import Kind, Layer, Layout
from agent.kernels.stem import Parameters, Stem

layout = Layout([Layer(Kind.FRAME, 1, 1, 1), Layer(Kind.CONVOLUTION, 1, 1, 1, output=True)])
one = np.ones((1, 1, 1, 1), "f4")
stem = Stem(layout, Parameters(one, one, [2 * one, one.ravel()]))
print(stem.forward(np.full((1, 1, 1, 1, 1), 4, "u1"), np.zeros((1, 1), int), False)[0].item())
"""


def python(*arguments, folder=ROOT, **variables):
    return subprocess.Popen(
        [sys.executable, *arguments],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(folder)} | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "variables",
    [{"NUMBA_BOUNDSCHECK": "1"}, {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CPU_NAME": "generic"}],
    ids=["this processor", "without AVX"],
)
def test_the_properties_hold_with_bounds_checked(variables, tmp_path):
    tests = "tests/kernels/test_against_tensorflow.py"
    options = ["-m", "pytest", "-q", "-p", "no:cacheprovider", tests]
    result = finish(python(*options, NUMBA_CACHE_DIR=str(tmp_path), **variables), timeout=500)
    assert result.returncode == 0, result.stdout


@pytest.mark.slow
def test_runs_that_start_at_once_fill_a_cache_that_an_edit_of_any_file_outdates(tmp_path):
    for package in ("agent", "envs"):
        ignored = shutil.ignore_patterns("__pycache__", "pretrained")
        shutil.copytree(ROOT / package, tmp_path / package, ignore=ignored)
    (tmp_path / "agent/kernels/__pycache__").touch()  # nothing can be written there, even by root

    def run():
        return python("-c", FORWARD, folder=tmp_path, XDG_CACHE_HOME=str(tmp_path / "cache"))

    cold = [finish(each) for each in [run(), run()]]
    assert [each.stdout for each in cold] == ["7.0\n"] * 2
    assert "compiling the kernels" in cold[0].stderr + cold[1].stderr
    warm = finish(run())
    assert (warm.stdout, warm.stderr) == ("7.0\n", "")

    callee = tmp_path / "agent/kernels/vectors.py"
    callee.write_text(callee.read_text().replace('fcmp_ordered("<"', 'fcmp_ordered(">"'))
    assert finish(run()).stdout == "-inf\n"


@pytest.mark.parametrize(
    "arguments", [["train", "--helpfull"], ["train", "--lr=x"], ["report", "examples/lab/none"]]
)
def test_commands_that_run_no_network_load_no_numba(arguments):
    result = finish(python("-X", "importtime", "-m", "agent", *arguments))
    assert " numpy\n" in result.stderr
    assert " numba\n" not in result.stderr
