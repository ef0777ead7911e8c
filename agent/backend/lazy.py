"""TensorFlow, imported on first use.

It takes seconds and half a gigabyte to load. With this `tf`, a learner's settings can be read, for
`--help` or to refuse a bad flag, without paying for that.
"""

import gc
import importlib
import os
import sys

from agent.interfaces import Tensor

_KERAS = "keras.src.optimizers"


def set_tensorflow_defaults() -> None:
    """TensorFlow reads these as it is imported."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # off by default on many processors


def import_tensorflow() -> None:
    """Without Keras, which is nearly half of the time. `tf.keras` still loads it on first use."""
    set_tensorflow_defaults()
    if "tensorflow" in sys.modules:
        return
    sys.modules[_KERAS] = None  # type: ignore[assignment]  # TensorFlow forgives its ImportError
    collecting = gc.isenabled()
    gc.disable()  # it would search a million new objects, again and again, and find no garbage
    try:
        importlib.import_module("tensorflow")
    finally:
        del sys.modules[_KERAS]
        gc.freeze()
        if collecting:
            gc.enable()


class _LazyTensorFlow:
    def __getattr__(self, name: str) -> Tensor:
        if name.startswith("_"):  # tools that look a module over must not set the import off
            raise AttributeError(name)
        value = vars(self)[name] = getattr(importlib.import_module("tensorflow"), name)
        return value


tf = _LazyTensorFlow()
