"""Augmented random search (ARS): learning by trying random changes to the weights, in NumPy."""
