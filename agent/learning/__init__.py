"""What learners are made of: the base classes, batches, the updater and shared settings."""
