"""Loading TensorFlow quietly, and setting it up for repeatable work."""

import contextlib

from agent.backend.lazy import import_tensorflow, tf
from agent.config.learners import learner_of
from agent.config.resolve import load_plugins
from agent.config.settings import Config
from agent.display.terminal import hold_back_standard_error
from agent.interfaces import TrainedPolicy
from agent.storage.checkpoint import Checkpoint, expecting_valid
from envs.errors import BadInput
from envs.protocol import Spaces

_chosen_device: list[str] = []


def start_tensorflow(device: str, threads: int, groups: int) -> str:
    """Call before any other use of TensorFlow. Returns the device chosen: "cpu" or "gpu".

    TensorFlow can be set up only once in a process; later calls get the first one's answer.
    """
    if not _chosen_device:
        _chosen_device.append(_set_up(device, threads, groups))
    return _chosen_device[0]


def _set_up(device: str, threads: int, groups: int) -> str:
    with hold_back_standard_error():  # its C++ logs before any setting can silence it
        import scipy.linalg  # noqa: F401  (its BLAS must be loaded to be limited)
        from threadpoolctl import threadpool_limits

        import_tensorflow()
        # BLAS would take its thread count, and so its rounding, from the machine.
        threadpool_limits(1, user_api="blas")
        # A notebook may have started TensorFlow already, and then its own choices stand.
        with contextlib.suppress(RuntimeError):
            gpus = [] if device == "cpu" else tf.config.list_physical_devices("GPU")[:1]
            tf.config.set_visible_devices(gpus, "GPU")
            for gpu in gpus:
                tf.config.experimental.set_memory_growth(gpu, True)
            # Small batches gain more from a thread each than from sharing threads in an operation.
            tf.config.threading.set_intra_op_parallelism_threads(threads if threads > groups else 1)
        if gpus := tf.config.get_visible_devices("GPU"):
            tf.config.experimental.enable_op_determinism()
            # TF32 keeps 10 bits of a product, too few for K-FAC's small eigenvalues.
            tf.config.experimental.enable_tensor_float_32_execution(False)
        tf.zeros(())  # starts the runtime, which has more to say
    if device == "gpu" and not gpus:
        raise BadInput("the device is gpu, but TensorFlow finds none here. Use --device cpu.")
    return "gpu" if gpus else "cpu"


def build_policy(config: Config, spaces: Spaces) -> TrainedPolicy:
    """The policy alone, untrained."""
    policy: TrainedPolicy = learner_of(config).build_policy(config, spaces)
    return policy


def policy_for_acting(config: Config, spaces: Spaces) -> TrainedPolicy:
    """In another process, a policy that rounds as the training's own does on a CPU."""
    start_tensorflow("cpu", config.threads or 1, config.group_count)
    load_plugins({"alg": config.alg, "network": config.network})
    return build_policy(config, spaces)


def load_policy(checkpoint: Checkpoint, device: str = "cpu") -> TrainedPolicy:
    if checkpoint.config.unrolls:
        # One observation at a time is work for one CPU thread, whatever the agent was trained on.
        start_tensorflow(device, threads=1, groups=1)
    policy = build_policy(checkpoint.config, checkpoint.spaces)
    with expecting_valid(checkpoint.path):
        policy.set_state(checkpoint.policy)
    return policy
