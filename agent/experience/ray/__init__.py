"""Stepping a run's environments on the actors of a Ray cluster."""
