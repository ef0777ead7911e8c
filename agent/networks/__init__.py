"""Networks: described as plain data by `Builder`, and run in TensorFlow by `Network`."""
