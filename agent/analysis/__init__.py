"""Turns the logs of runs, ours or other trainers', into plots and reports. No TensorFlow."""
