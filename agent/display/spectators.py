"""Passes each step of play to several spectators: displays such as the live window or a video."""

from agent.interfaces import Spectator, StepView


class SpectatorGroup:
    def __init__(self, *spectators: Spectator | None) -> None:
        self._spectators = [spectator for spectator in spectators if spectator]
        self._wanting: list[Spectator] = []

    def wants_frame(self) -> bool:
        self._wanting = [spectator for spectator in self._spectators if spectator.wants_frame()]
        return bool(self._wanting)

    def show(self, view: StepView) -> int | None:
        """Show a step. Returns the action if a person chose one; later spectators see it too."""
        override = None
        for spectator in self._wanting:
            if (action := spectator.show(view)) is not None:
                override, view = action, view._replace(action=action)
        return override
