"""A network's leading convolutions and pools in Numba, skipping what Atari does not change.

Start reading at passes.py. Nothing here knows of TensorFlow.
"""
