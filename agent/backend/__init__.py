"""Code that is only there for speed: loading TensorFlow late, compiling, threads and timing."""
