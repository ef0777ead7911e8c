"""A learner's attributes as its saved state, so that it resumes exactly with no code of its own."""

from collections import deque
from collections.abc import Mapping

import numpy as np

from agent.interfaces import State, Tensor

_KEYS = {"updater": "optimizer"}  # an updater's state is its optimiser's, and is saved as that
_PLAIN = (bool, int, float, str)


def save_attributes(attributes: Mapping[str, object]) -> State:
    """Numbers, arrays, variables, generators, what has `get_state`, and collections of those."""
    saved = {_KEYS.get(name, name): _save(value) for name, value in attributes.items()}
    return {name: value for name, value in saved.items() if value is not None}


def restore_attributes(attributes: Mapping[str, object], state: State) -> dict[str, object]:
    """Parts are restored in place. Returns every attribute's value afterwards."""
    names = {key: name for name, key in _KEYS.items() if name in attributes}
    missing = {_KEYS.get(n, n) for n, part in attributes.items() if hasattr(part, "set_state")}
    if missing := missing - state.keys():
        raise KeyError(min(missing))
    return {
        names.get(key, key): _restore(attributes.get(names.get(key, key)), saved)
        for key, saved in state.items()
    }


def _save(value: Tensor) -> object:
    if hasattr(value, "get_state"):
        return value.get_state()
    if isinstance(value, np.ndarray | np.generic):
        return np.array(value)
    if isinstance(value, _PLAIN):
        return value
    if isinstance(value, np.random.Generator):
        return dict(value.bit_generator.state)
    if hasattr(value, "numpy"):
        return np.array(value.numpy())
    if isinstance(value, list | deque):
        items = {str(index): _save(item) for index, item in enumerate(value)}
        return None if any(item is None for item in items.values()) else {"[]": items}
    if isinstance(value, dict) and all(isinstance(key, str) and "." not in key for key in value):
        return {key: saved for key, item in value.items() if (saved := _save(item)) is not None}
    return None


def _restore(now: Tensor, saved: Tensor) -> object:
    if hasattr(now, "set_state"):
        now.set_state(saved)
    elif hasattr(now, "assign"):
        now.assign(saved)
    elif isinstance(now, np.random.Generator):
        now.bit_generator.state = saved
    elif isinstance(saved, dict) and "[]" in saved:
        before = dict(enumerate(now or ()))
        items = [_restore(before.get(i), saved["[]"][str(i)]) for i in range(len(saved["[]"]))]
        return deque(items, now.maxlen) if isinstance(now, deque) else items
    elif isinstance(saved, dict):
        now = now or {}
        return now | {key: _restore(now.get(key), item) for key, item in saved.items()}
    else:
        return saved.copy()[()] if isinstance(saved, np.ndarray) else saved
    return now
