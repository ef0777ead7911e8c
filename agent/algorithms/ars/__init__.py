"""Augmented random search, which needs no TensorFlow."""
