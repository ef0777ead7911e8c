"""From the logs of runs, ours or others', to curves and tables. No TensorFlow."""
