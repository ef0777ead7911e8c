"""Playing without learning: loading an agent, evaluating it, recording, and playing by hand."""
