"""Playing games to collect rollouts. No TensorFlow."""
