"""TensorFlow sizes its thread pool as it starts, so each of these needs a process of its own."""

import os
import subprocess
import sys

import pytest

from tests.helpers import ROOT, command, flags, latest, train_here

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="cannot confine a process"),
]

CONTROL_FLOW = """
from concurrent.futures import ThreadPoolExecutor
import numpy as np
from agent.backend.lazy import import_tensorflow, tf
from agent.backend.compilation import compiled, floats
import_tensorflow()

def branch(x):
    return tf.cond(x > 0, lambda: tf.cond(x > 9, lambda: -x, lambda: 2 * x), lambda: x)

def loop(body):
    return lambda x: tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, body(y)), (0, x))[1]

def slope(x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = loop(branch)(x)
    return tape.gradient(y, x)

def case(x):
    return tf.switch_case(tf.cast(x, tf.int32), [lambda: x, lambda: x, lambda: 5 * x])

apart = tf.function(lambda x: x + 1, experimental_attributes={"_noinline": True})
functions = [branch, loop(tf.square), loop(branch), slope, case, apart]
calls = [*(compiled(each, floats()) for each in functions), compiled(branch, floats(), fuse=True)]
with ThreadPoolExecutor(16) as threads:
    for call in calls:
        print(*set(threads.map(lambda _: float(call(np.float32(2))), range(64))))
"""


def on_one_core():
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])


def test_control_flow_runs_on_one_core_however_many_threads_call():
    printed = subprocess.check_output(
        [sys.executable, "-c", CONTROL_FLOW], cwd=ROOT, preexec_fn=on_one_core, timeout=240
    )
    assert list(map(float, printed.split())) == [4, 256, 16, 8, 10, 3, 4]


def test_one_core_trains_to_the_same_bits_as_one_thread_of_more_cores(tmp_path):
    settings = {"env": "Toy/Catch-v0", "preset": "fast", "num_env": 4, "nsteps": 8}
    settings |= {"observation_warmup": 32, "num_timesteps": 128}
    result = command("train", *flags(log_path=tmp_path / "one", **settings), preexec_fn=on_one_core)
    assert result.returncode == 0, result.stderr
    train_here(tmp_path / "more", threads=1, **settings)
    assert latest(tmp_path / "one").weights_sha256() == latest(tmp_path / "more").weights_sha256()
