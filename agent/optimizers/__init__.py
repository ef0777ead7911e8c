"""Optimisers, which turn gradients into new weights."""
