"""Setting TensorFlow up for repeatable work, and leaving a caller's as it was."""

import contextlib
import functools

from agent.backend.lazy import import_tensorflow, tf
from agent.config.learners import learner_of
from agent.config.resolve import load_plugins
from agent.config.settings import Config
from agent.display.terminal import hold_back_standard_error
from agent.errors import BadInput
from agent.experience.random_policy import RandomPolicy
from agent.interfaces import Policy, TrainedPolicy
from agent.storage.checkpoint import Checkpoint, expecting_valid
from envs.protocol import Spaces


@functools.cache
def start_tensorflow(device: str, threads: int, groups: int) -> str:
    """Returns the device chosen, "cpu" or "gpu". Once TensorFlow has started, its choices stand."""
    with hold_back_standard_error():  # its C++ logs before any setting can silence it
        import_tensorflow()
        with contextlib.suppress(RuntimeError):
            # Small batches gain more from a thread each than from sharing threads in an operation.
            tf.config.threading.set_intra_op_parallelism_threads(threads if threads > groups else 1)
            if device == "cpu":
                tf.config.set_visible_devices([], "GPU")
            for gpu in tf.config.get_visible_devices("GPU"):
                tf.config.experimental.set_memory_growth(gpu, True)
        tf.zeros(())  # starts the runtime, which has more to say
    gpus = tf.config.get_visible_devices("GPU")
    if device == "gpu" and not gpus:
        raise BadInput("the device is gpu, but TensorFlow finds none here. Use --device cpu.")
    return "gpu" if gpus else "cpu"


def build_policy(config: Config, spaces: Spaces) -> TrainedPolicy:
    """The policy alone, untrained."""
    policy: TrainedPolicy = learner_of(config).build_policy(config, spaces)
    return policy


def policy_for_acting(config: Config, spaces: Spaces) -> TrainedPolicy:
    """In another process, a policy that rounds as the training's own does on a CPU."""
    start_tensorflow("cpu", config.threads or 1, config.busy_threads)
    load_plugins({"alg": config.alg, "network": config.network})
    return build_policy(config, spaces)


def load_policy(checkpoint: Checkpoint) -> TrainedPolicy:
    policy = build_policy(checkpoint.config, checkpoint.spaces)
    with expecting_valid(checkpoint.path):
        policy.set_state(checkpoint.policy)
    return policy


def policy_to_play(agent: Checkpoint | None, spaces: Spaces) -> Policy:
    """The agent's, or else the random one."""
    if agent and agent.config.unrolls:  # one observation at a time is work for one CPU thread
        start_tensorflow("cpu", threads=1, groups=1)
    return load_policy(agent) if agent else RandomPolicy(spaces.num_actions)
