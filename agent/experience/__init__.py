"""Playing environments to collect rollouts, and storing those for replay."""
