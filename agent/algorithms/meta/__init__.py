"""Meta-gradients: tuning or learning A2C's objective while it trains."""
