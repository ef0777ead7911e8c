"""All that is done for speed alone: late loading, compiling, threads and timing."""
