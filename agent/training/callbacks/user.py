"""A user's callbacks: loading them, keeping their state, and naming the one that fails."""

import contextlib
import copy
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from agent import plugins
from agent.errors import BadInput, RunFailure, suggestion
from agent.interfaces import FinishedEpisode, Metrics, State
from agent.messages import note, warn
from agent.storage.container import check_storable
from agent.training.callbacks import Callback
from agent.training.run import Run

_HOOKS = [name for name in vars(Callback) if name.startswith("on_")]


def make_callback(source: object) -> Callback:
    """Make a callback from a `Callback` object, a class, a factory function or a module:name."""
    name = source if isinstance(source, str) else getattr(source, "__name__", type(source).__name__)
    made = plugins.load(source) if isinstance(source, str) else source
    if callable(made) and not isinstance(made, Callback):
        with plugins.blaming(f"making the callback {name}"):
            made = made()
    if not isinstance(made, Callback):
        raise BadInput(f"{name} is not a callback: derive its class from agent.api.Callback.")
    for hook in dir(type(made)):
        if hook.startswith("on_") and hook not in _HOOKS:
            warn(f"the callback {name} has {hook}, which no run calls.{suggestion(hook, _HOOKS)}")
    return made


class UserCallbacks(Callback):
    """Calls each of the user's callbacks, and saves the state of each under its class name."""

    def __init__(self, sources: Iterable[object]) -> None:
        self._callbacks: dict[str, Callback] = {}
        for callback in map(make_callback, sources):
            name = type(callback).__name__
            twins = sum(type(other).__name__ == name for other in self._callbacks.values())
            self._callbacks[f"{name} {twins + 1}" if twins else name] = callback
        self._started: list[str] = []
        self._exit_failure: RunFailure | None = None  # a callback's sys.exit, raised after saving
        self._loaded: State = {}  # the checkpoint's callback states, even for callbacks not in use
        # The callbacks' states and logged values just after `on_start`. The step-0 checkpoint lacks
        # both, so they are kept here in case a worker fails before the next checkpoint.
        self._first_state: State = {}
        self._first_logged: Metrics = {}

    def on_start(self, run: Run) -> None:
        if self._started:  # after a worker has failed, the user's `on_start` is not repeated
            run.logged = self._first_logged | run.logged
            return
        for name in self._callbacks:
            self._call(name, "on_start", run)
            self._started.append(name)
        self._first_state, self._first_logged = self.get_state(), dict(run.logged)

    def on_game(self, run: Run, game: FinishedEpisode) -> None:
        self._call_all("on_game", run, game)

    def on_update(self, run: Run) -> None:
        self._call_all("on_update", run)

    def on_evaluation(self, run: Run, result: Mapping[str, Any]) -> None:
        self._call_all("on_evaluation", run, result)

    def on_checkpoint(self, run: Run, path: Path) -> None:
        self._call_all("on_checkpoint", run, path)

    def on_end(self, run: Run) -> None:
        """Call each started callback's `on_end`. If the run failed, only warn of their errors."""
        with contextlib.ExitStack() as calls:
            for name in reversed(self._started):
                calls.callback(self._end, name, run)
        if self._exit_failure and run.stop_reason:
            raise self._exit_failure

    def _end(self, name: str, run: Run) -> None:
        try:
            self._call(name, "on_end", run)
        except RunFailure as error:
            if run.stop_reason:
                raise
            warn(str(error))

    def get_state(self) -> State:
        return self._loaded | {
            name: self._state_of(name)
            for name in self._started
            if type(self._callbacks[name]).get_state is not Callback.get_state
        }

    def set_state(self, state: State) -> None:
        self._loaded = self._first_state | state
        for name in self._callbacks:
            if name in self._loaded:
                with plugins.blaming(f"the callback {name}", "set_state"):
                    self._callbacks[name].set_state(copy.deepcopy(self._loaded[name]))

    def _state_of(self, name: str) -> State:
        with plugins.blaming(f"the callback {name}", "get_state"):
            state = self._callbacks[name].get_state()
            if not isinstance(state, dict):
                raise TypeError(f"expected a dictionary, not {type(state).__name__}")
            check_storable(state)
            return copy.deepcopy(state)

    def _call_all(self, hook: str, run: Run, *arguments: object) -> None:
        for name in self._callbacks:
            self._call(name, hook, run, *arguments)

    def _call(self, name: str, hook: str, run: Run, *arguments: object) -> None:
        with plugins.blaming(f"the callback {name}", hook):
            try:
                getattr(self._callbacks[name], hook)(run, *arguments)
            except SystemExit as leaving:
                text = f"the callback {name} called sys.exit({leaving.code!r}) in {hook}"
                note(f"{text}, so the run saves and stops.")
                run.stop()
                if leaving.code:
                    self._exit_failure = RunFailure(f"{text}. The run is saved.")
