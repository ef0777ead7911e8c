"""The run directory: checkpoints, logs and the lock. No TensorFlow."""
