"""Fast CPU code (Numba) for a network's first convolutions and pools. It skips unchanged pixels.

Start reading at passes.py. Nothing here knows of TensorFlow.
"""
