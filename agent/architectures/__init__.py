"""Networks as descriptions: their sizes are known, and can be checked, without TensorFlow."""
