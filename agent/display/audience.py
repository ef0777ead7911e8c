"""The former name of agent.display.spectators."""

from agent.display.spectators import SpectatorGroup as Audience

__all__ = ["Audience"]
