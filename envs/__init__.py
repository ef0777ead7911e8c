"""Atari and Gymnasium environments, alone and in batches. Nothing here imports TensorFlow."""
