"""Who watches an evaluation: a window, a film, both or nobody."""

from agent.display.film import Film
from agent.display.viewer import PacedViewer
from agent.interfaces import Moment


class Audience:
    def __init__(self, viewer: PacedViewer | None, film: Film | None) -> None:
        self._viewer, self._film = viewer, film

    @property
    def human_steps(self) -> int:
        return self._viewer.human_steps if self._viewer else 0

    def wants_frame(self) -> bool:
        return bool(self._viewer or self._film)

    def show(self, moment: Moment) -> int | None:
        action = self._viewer.show(moment) if self._viewer else None
        if self._film:
            self._film.show(moment if action is None else moment._replace(action=action))
        return action
