"""Scores of a training run: its recent mean, its best agent, and the score to expect."""
