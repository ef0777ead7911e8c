"""The former name of agent.training.outputs."""

from agent.training.outputs import read_objective

__all__ = ["read_objective"]
