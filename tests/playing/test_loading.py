import subprocess
import sys

import pytest
import tensorflow as tf
from tensorflow.python.framework import config

from agent import api
from tests.helpers import ONE_THREAD, ROOT, command_here, flags, train_here

CATCH = {"env": "Toy/Catch-v0", "preset": "fast", "num_env": 2, "nsteps": 4, **ONE_THREAD}
CATCH |= {"observation_warmup": 8, "num_timesteps": 16}
CALLER = """
import os
from agent import api
before = set(os.environ)
api.load_policy("pretrained:pong")
import tensorflow as tf
from tensorflow.python.util import _pywrap_util_port
# TensorFlow sets a few of its own as it is imported.
print({"TF_CPP_MIN_LOG_LEVEL", "TF_ENABLE_ONEDNN_OPTS"} & set(os.environ) - before)
print(tf.config.threading.get_intra_op_parallelism_threads(), _pywrap_util_port.IsMklEnabled())
"""


def test_a_gpus_settings_last_for_the_run_alone(tmp_path, monkeypatch):
    def settings():
        return config.is_op_determinism_enabled(), config.tensor_float_32_execution_enabled()

    class Look(api.Callback):
        def on_update(self, run):
            run.log(repeatable=settings() == (True, False))

    monkeypatch.setattr("agent.algorithms.runtime.start_tensorflow", lambda *_: "gpu")
    assert train_here(tmp_path, [Look], **CATCH).logged == {"repeatable": 1}
    api.load_policy(tmp_path)
    assert (settings(), tf.random.normal([2]).shape) == ((False, True), [2])


def test_a_full_gpu_gets_a_message(tmp_path, monkeypatch):
    def full(*_):
        raise tf.errors.ResourceExhaustedError(None, None, "OOM when allocating tensor")

    monkeypatch.setattr("agent.networks.network.variables_of", full)
    result = command_here("train", *flags(log_path=tmp_path, **CATCH))
    assert (result.returncode, "out of memory. Lower --num_env" in result.stderr) == (1, True)


def test_loading_an_agent_draws_no_weights(monkeypatch):
    monkeypatch.setattr("agent.networks.layers.ortho_init", lambda *_: pytest.fail("it drew some"))
    assert api.load_policy("pretrained:pong").game == "Pong"


@pytest.mark.slow
def test_loading_a_policy_sets_nothing_in_the_callers_process():
    printed = subprocess.check_output([sys.executable, "-c", CALLER], cwd=ROOT, text=True)
    assert printed.splitlines() == ["set()", "0 True"]
