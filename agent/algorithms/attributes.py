"""Saving and restoring a learner's attributes, so that no learner needs its own code to resume."""

import functools
import inspect
from collections import deque
from collections.abc import Mapping

import numpy as np

from agent.backend.compilation import Call
from agent.errors import BadInput
from agent.interfaces import State, Tensor
from agent.networks.network import Network

_KEYS = {"updater": "optimizer"}  # `self.updater` is saved under the key "optimizer"
_PLAIN = (bool, int, float, str)
# A collection is saved as a dictionary with a single key, which says what kind it was.
_LIST, _TUPLE, _SET, _PAIRS = "[]", "()", "{,}", "{}"


def save_attributes(attributes: Mapping[str, object]) -> State:
    """Save numbers, arrays, `tf.Variable`s, RNGs, collections, and objects with a `get_state`."""
    saved = {_KEYS.get(name, name): _save(value, name) for name, value in attributes.items()}
    return {name: value for name, value in saved.items() if value is not None}


def restore_attributes(attributes: Mapping[str, object], state: State) -> dict[str, object]:
    """Each attribute's saved value. A `tf.Variable`, or an object with `set_state`, is reused."""
    names = {key: name for name, key in _KEYS.items() if name in attributes}
    missing = {_KEYS.get(n, n) for n, part in attributes.items() if hasattr(part, "set_state")}
    if missing := missing - state.keys():
        raise KeyError(min(missing))
    return {
        names.get(key, key): _restore(attributes.get(names.get(key, key)), saved)
        for key, saved in state.items()
    }


def _save(value: Tensor, attribute: str) -> object:
    if isinstance(value, Network):  # networks are saved with the policy instead
        return None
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
    if isinstance(value, list | tuple | deque):
        kind = _TUPLE if isinstance(value, tuple) else _LIST
        return {kind: {str(index): _save(item, attribute) for index, item in enumerate(value)}}
    if isinstance(value, set):
        return {_SET: {str(index): _save(item, attribute) for index, item in enumerate(value)}}
    if isinstance(value, dict):
        if all(isinstance(key, str) and "." not in key for key in value):
            return {key: _save(item, attribute) for key, item in value.items()}
        return {_PAIRS: {str(i): _save(pair, attribute) for i, pair in enumerate(value.items())}}
    if value is None or _is_code(value) or attribute.startswith("_"):
        return None
    raise BadInput(
        f"checkpoints cannot keep the {type(value).__name__} in self.{attribute}, so a resumed run "
        "would lose it. Give it get_state and set_state. If it need not be saved, because setup() "
        "makes it again, give it a name that begins with _."
    )


def _is_code(value: object) -> bool:
    """Whether `value` is a function or a class. Unlike other callables, those need no saving."""
    value = getattr(value, "python_function", value)  # unwrap a tf.function
    return inspect.isroutine(value) or isinstance(value, type | functools.partial | np.ufunc | Call)


def _restore(now: Tensor, saved: Tensor) -> Tensor:
    if saved is None:
        return now
    if hasattr(now, "set_state"):
        now.set_state(saved)
    elif hasattr(now, "assign"):
        now.assign(saved)
    elif isinstance(now, np.random.Generator):
        now.bit_generator.state = saved
    elif isinstance(saved, dict):
        return _restore_collection(now, saved)
    else:
        return saved.copy()[()] if isinstance(saved, np.ndarray) else saved
    return now


def _restore_collection(now: Tensor, saved: State) -> object:
    if _LIST in saved or _TUPLE in saved:
        before = dict(enumerate(now or ()))
        items = [_restore(before.get(i), item) for i, item in enumerate(_in_order(saved))]
        if _TUPLE in saved:
            return getattr(now, "_make", tuple)(items)
        return deque(items, now.maxlen) if isinstance(now, deque) else items
    if _SET in saved:
        return {_restore(None, item) for item in _in_order(saved)}
    if _PAIRS in saved:
        saved = {_restore(None, key): item for key, item in map(_in_order, _in_order(saved))}
    # Refill the existing dictionary, so that a subclass such as Counter keeps its type.
    restored = {} if now is None else now
    values = {key: _restore(restored.get(key), item) for key, item in saved.items()}
    restored.clear()
    for key, value in values.items():
        restored[key] = value
    return restored


def _in_order(collection: State) -> list[Tensor]:
    (items,) = collection.values()
    return [items[str(index)] for index in range(len(items))]
