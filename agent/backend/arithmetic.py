"""Making a run's arithmetic give the same bits every time."""

import contextlib
from collections.abc import Iterator

from agent.backend.lazy import tf


@contextlib.contextmanager
def repeatable_arithmetic(device: str) -> Iterator[None]:
    """Make BLAS and the GPU deterministic inside the block, and restore their settings after it."""
    import scipy.linalg  # noqa: F401  (its BLAS must be loaded to be limited)
    from tensorflow.python.framework import config
    from threadpoolctl import threadpool_limits

    with contextlib.ExitStack() as undo:
        # Rounding in BLAS (matrix routines) depends on the thread count, which varies by machine.
        undo.enter_context(threadpool_limits(1, user_api="blas"))
        if device == "gpu":
            if not config.is_op_determinism_enabled():
                config.enable_op_determinism()
                undo.callback(config.disable_op_determinism)
            # The GPU's TF32 format keeps 10 bits of precision: too few for K-FAC's eigenvalues.
            allow_tf32 = config.enable_tensor_float_32_execution
            undo.callback(allow_tf32, config.tensor_float_32_execution_enabled())
            allow_tf32(False)
        try:
            yield
        except tf.errors.ResourceExhaustedError:
            raise MemoryError from None
