"""From gradients to new weights. Nothing here knows of reinforcement learning."""
