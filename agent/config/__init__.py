"""Settings: what they are, where they come from and which are possible. No TensorFlow."""
