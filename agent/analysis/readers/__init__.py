"""One module for each kind of file that a run, ours or another trainer's, leaves behind."""
