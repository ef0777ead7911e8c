"""Games and batches of games. Nothing here imports TensorFlow."""
