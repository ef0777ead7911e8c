"""Loading TensorFlow quietly, and setting it up for repeatable work in lanes."""

import os

from agent.algorithms import build_policy
from agent.config.settings import Config
from agent.display.terminal import hold_back_standard_error
from agent.interfaces import TrainedPolicy
from agent.runs.checkpoint import Checkpoint, expecting_valid
from envs.errors import BadInput
from envs.protocol import Spaces

_chosen_device: list[str] = []


def start_tensorflow(device: str, threads: int, lanes: int) -> str:
    """Call before any other use of TensorFlow. Returns the device chosen: "cpu" or "gpu".

    TensorFlow can be set up only once in a process; later calls get the first one's answer.
    """
    if not _chosen_device:
        _chosen_device.append(_set_up(device, threads, lanes))
    return _chosen_device[0]


def _set_up(device: str, threads: int, lanes: int) -> str:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # off by default on many processors
    with hold_back_standard_error():  # its C++ logs before any setting can silence it
        import scipy.linalg  # noqa: F401  (its BLAS must be loaded to be limited)
        import tensorflow as tf
        from threadpoolctl import threadpool_limits

        # BLAS would take its thread count, and so its rounding, from the machine.
        threadpool_limits(1, user_api="blas")
        gpus = [] if device == "cpu" else tf.config.list_physical_devices("GPU")[:1]
        tf.config.set_visible_devices(gpus, "GPU")
        for gpu in gpus:
            tf.config.experimental.set_memory_growth(gpu, True)
            tf.config.experimental.enable_op_determinism()
        # Small batches gain more from a lane each than from sharing threads within an operation.
        tf.config.threading.set_intra_op_parallelism_threads(threads if threads > lanes else 1)
        tf.zeros(())  # starts the runtime, which has more to say
    if device == "gpu" and not gpus:
        raise BadInput("the device is gpu, but TensorFlow finds none here. Use --device cpu.")
    return "gpu" if gpus else "cpu"


def policy_for_acting(config: Config, spaces: Spaces) -> TrainedPolicy:
    """In another process, a policy that rounds as the training's own does on a CPU."""
    start_tensorflow("cpu", config.threads or 1, config.group_count)
    return build_policy(config, spaces)


def load_policy(checkpoint: Checkpoint) -> TrainedPolicy:
    if checkpoint.config.learner.unrolls:
        # One observation at a time is work for one CPU thread, whatever the agent was trained on.
        start_tensorflow("cpu", threads=1, lanes=1)
    policy = build_policy(checkpoint.config, checkpoint.spaces)
    with expecting_valid(checkpoint.path):
        policy.set_state(checkpoint.policy)
    return policy
