"""The learners, and what they are built from. agent/config/learners.py names them."""
