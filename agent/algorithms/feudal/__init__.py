"""FeUdal networks: a manager that sets goals, and a worker that follows them."""
