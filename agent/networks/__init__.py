"""Running a network's graph in TensorFlow, and acting with it."""
