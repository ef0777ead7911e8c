"""A search over one method's settings, with Optuna."""
