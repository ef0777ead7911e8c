"""From settings to objects, the training loop and evaluation."""
