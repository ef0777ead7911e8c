"""What happens around the updates of a run: our own callbacks, and a user's."""

from agent.training.callbacks.base import Callback

__all__ = ["Callback"]
