"""The files of a run: checkpoints, logs, settings and the lock. Nothing here needs TensorFlow."""
