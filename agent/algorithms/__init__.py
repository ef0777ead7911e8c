"""The RL algorithms, called learners, and their parts. agent/config/learners.py lists them."""
