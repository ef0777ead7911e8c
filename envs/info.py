"""Picking out the numbers that --log_info names from an environment's `info` dictionary."""

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

InfoTotals = dict[str, tuple[float, int]]  # for each key, the sum and count of its numbers


def look_up(info: Any, key: str) -> Any:
    """Return `info[key]`, or None if it is missing. The key "a.b" also finds `info["a"]["b"]`."""
    if not isinstance(info, Mapping):
        return None
    if key in info:
        return info[key]
    outer, _, inner = key.partition(".")
    return look_up(info.get(outer), inner)


def as_number(value: Any) -> float | None:
    if isinstance(value, np.ndarray | np.generic) and value.size == 1:
        value = value.item()
    return float(value) if isinstance(value, numbers.Real) else None


def info_numbers(info: Any, keys: Sequence[str]) -> list[float]:
    """The number in `info` for each key, or NaN if there is none."""
    found = (as_number(look_up(info, key)) for key in keys)
    return [math.nan if number is None else number for number in found]


def info_totals(rows: np.ndarray, keys: Sequence[str]) -> InfoTotals:
    """Sum and count each key's finite numbers. `rows` [..., keys] come from `info_numbers`."""
    columns = (rows[..., index] for index in range(len(keys)))
    finite = (column[np.isfinite(column)] for column in columns)
    return {key: (float(each.sum()), each.size) for key, each in zip(keys, finite, strict=True)}
