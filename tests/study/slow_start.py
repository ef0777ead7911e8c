import time

from agent.training.callbacks import Callback


class SlowStart(Callback):
    """Keeps a short run going for long enough to be interrupted, at no cost in CPU time."""

    updates = 0

    def on_update(self, run):
        self.updates += 1
        time.sleep(0.3 if self.updates <= 20 else 0)
