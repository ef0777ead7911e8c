"""The mathematics that the learners share: losses, returns, sampling and statistics."""
