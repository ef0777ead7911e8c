"""Saving what wrappers keep from one episode to the next, such as running statistics.

An environment's wrapper state is one line of JSON, or empty if no wrapper keeps anything.
"""

import json
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

_STATISTICS = ("obs_rms", "return_rms")  # attributes of NormalizeObservation and NormalizeReward
_MOMENTS = ("mean", "var", "count")


class StatefulWrappers:
    """The wrappers to save: NormalizeObservation, NormalizeReward, and any with `get_state`."""

    def __init__(self, innermost_first: Iterable[Any] = ()) -> None:
        self.by_name: dict[str, Any] = {}
        seen: Counter[str] = Counter()
        for wrapper in innermost_first:
            if _saves_itself(wrapper) or any(hasattr(wrapper, name) for name in _STATISTICS):
                seen[name := type(wrapper).__name__] += 1
                self.by_name[f"{name} {seen[name]}" if seen[name] > 1 else name] = wrapper

    def get_state(self) -> str:
        states = {name: _state_of(wrapper) for name, wrapper in self.by_name.items()}
        return json.dumps(states, default=_array_as_json) if states else ""

    def set_state(self, state: str, frozen: bool = False) -> None:
        """Load `state` into the wrappers. With `frozen`, their running statistics stop updating."""
        for name, own in json.loads(state or "{}", object_hook=_array_from_json).items():
            if (wrapper := self.by_name.get(name)) is not None:
                _restore(wrapper, own)
                if frozen and hasattr(wrapper, "update_running_mean"):
                    wrapper.update_running_mean = False


def states_as_array(states: Iterable[str]) -> np.ndarray:
    """Pack wrapper states into a byte array: they can be too big for a checkpoint's JSON header."""
    return np.frombuffer("".join(f"{state}\n" for state in states).encode(), np.uint8)


def states_from_array(array: np.ndarray) -> list[str]:
    return array.tobytes().decode().splitlines()


def _saves_itself(wrapper: Any) -> bool:
    return hasattr(wrapper, "get_state") and hasattr(wrapper, "set_state")


def _state_of(wrapper: Any) -> Any:
    if _saves_itself(wrapper):
        return wrapper.get_state()
    state = {
        name: {moment: getattr(statistics, moment) for moment in _MOMENTS}
        for name in _STATISTICS
        if (statistics := getattr(wrapper, name, None))
    }
    if hasattr(wrapper, "discounted_reward"):  # NormalizeReward keeps this after a truncation
        state["discounted_reward"] = wrapper.discounted_reward
    return state


def _restore(wrapper: Any, state: Any) -> None:
    if _saves_itself(wrapper):
        wrapper.set_state(state)
        return
    for name in state.keys() & _STATISTICS:
        for moment in _MOMENTS:
            setattr(getattr(wrapper, name), moment, state[name][moment])
    if "discounted_reward" in state:
        wrapper.discounted_reward = state["discounted_reward"]


def _array_as_json(value: object) -> dict[str, Any]:
    if not isinstance(value, np.ndarray | np.generic) or value.dtype.kind not in "biuf":
        raise TypeError(
            f"a wrapper's get_state gave a {type(value).__name__}: "
            "it may hold JSON values and arrays of numbers"
        )
    return {"dtype": value.dtype.name, "shape": value.shape, "values": value.ravel().tolist()}


def _array_from_json(value: dict[str, Any]) -> Any:
    if value.keys() != {"dtype", "shape", "values"}:
        return value
    return np.array(value["values"], value["dtype"]).reshape(value["shape"])[()]
