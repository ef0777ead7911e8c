"""Playing games to collect rollouts, and replaying them."""
