"""The former names of agent.runs.stats."""

from agent.runs.stats import Best
from agent.runs.stats import RunStats as Tally

__all__ = ["Best", "Tally"]
