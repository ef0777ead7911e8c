"""TensorFlow, imported on first use.

It takes seconds and half a gigabyte to load. With this `tf`, a learner's settings can be read, for
`--help` or to refuse a bad flag, without paying for that.
"""

import contextlib
import gc
import importlib
import os
import sys

from agent.interfaces import Tensor
from agent.processes import with_variables

_KERAS = "keras.src.optimizers"


def tensorflow_defaults() -> contextlib.AbstractContextManager[None]:
    """Around anything that may import TensorFlow, which reads these then."""
    defaults = {"TF_CPP_MIN_LOG_LEVEL": "3", "TF_ENABLE_ONEDNN_OPTS": "1"}  # off on many processors
    return with_variables({name: os.environ.get(name, value) for name, value in defaults.items()})


def import_tensorflow() -> None:
    """Without Keras, which is nearly half of the time. `tf.keras` still loads it on first use."""
    if "tensorflow" in sys.modules:
        return
    sys.modules[_KERAS] = None  # type: ignore[assignment]  # TensorFlow forgives its ImportError
    collecting = gc.isenabled()
    gc.disable()  # it would search a million new objects, again and again, and find no garbage
    try:
        with tensorflow_defaults():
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
