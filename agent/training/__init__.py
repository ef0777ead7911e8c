"""Starting or resuming a run, and the training loop."""
