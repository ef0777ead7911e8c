"""TensorFlow, imported on first use.

It takes seconds and half a gigabyte to load. With this `tf`, a learner's settings can be read, for
`--help` or to refuse a bad flag, without paying for that.
"""

import contextlib
import functools
import gc
import importlib
import os
import sys

from agent.errors import BadInput
from agent.interfaces import Tensor
from agent.processes import with_variables
from agent.streams import hold_back_standard_error

_KERAS = "keras.src.optimizers"


def tensorflow_defaults() -> contextlib.AbstractContextManager[None]:
    """Set environment variables for TensorFlow's import: quiet logs, and oneDNN's fast CPU code."""
    defaults = {"TF_CPP_MIN_LOG_LEVEL": "3", "TF_ENABLE_ONEDNN_OPTS": "1"}
    return with_variables({name: os.environ.get(name, value) for name, value in defaults.items()})


def import_tensorflow() -> None:
    """Import TensorFlow without Keras, in about half the time. `tf.keras` loads on first use."""
    if "tensorflow" in sys.modules:
        return
    sys.modules[_KERAS] = None  # type: ignore[assignment]  # TensorFlow skips a failed import
    collecting = gc.isenabled()
    gc.disable()  # the collector would scan a million new objects many times, and free none
    try:
        with tensorflow_defaults(), hold_back_standard_error():
            importlib.import_module("tensorflow")
    finally:
        del sys.modules[_KERAS]
        gc.freeze()
        if collecting:
            gc.enable()


@functools.cache
def start_tensorflow(device: str, threads: int, groups: int) -> str:
    """Set TensorFlow's thread count and device, once per process. Returns "cpu" or "gpu"."""
    with hold_back_standard_error():  # TensorFlow prints messages that no setting turns off
        import_tensorflow()
        with contextlib.suppress(RuntimeError):
            # Split one operation across threads only if there are more threads than parallel jobs.
            tf.config.threading.set_intra_op_parallelism_threads(threads if threads > groups else 1)
            if device == "cpu":
                tf.config.set_visible_devices([], "GPU")
            for gpu in tf.config.get_visible_devices("GPU"):
                tf.config.experimental.set_memory_growth(gpu, True)
        tf.zeros(())  # starts the runtime now, while its log messages are held back
    gpus = tf.config.get_visible_devices("GPU")
    if device == "gpu" and not gpus:
        raise BadInput("the device is gpu, but TensorFlow finds none here. Use --device cpu.")
    return "gpu" if gpus else "cpu"


class _LazyTensorFlow:
    def __getattr__(self, name: str) -> Tensor:
        if name.startswith("_"):  # tools that inspect a module must not trigger the import
            raise AttributeError(name)
        value = vars(self)[name] = getattr(importlib.import_module("tensorflow"), name)
        return value


tf = _LazyTensorFlow()
