"""TensorFlow, imported on first use.

It takes seconds and half a gigabyte to load. With this `tf`, a learner's settings can be read, for
`--help` or to refuse a bad flag, without paying for that.
"""

import importlib
import os

from agent.interfaces import Tensor


def set_tensorflow_defaults() -> None:
    """TensorFlow reads these as it is imported."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # off by default on many processors


class _LazyTensorFlow:
    def __getattr__(self, name: str) -> Tensor:
        if name.startswith("_"):  # tools that look a module over must not set the import off
            raise AttributeError(name)
        value = vars(self)[name] = getattr(importlib.import_module("tensorflow"), name)
        return value


tf = _LazyTensorFlow()
