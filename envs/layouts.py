"""Reading a Gymnasium observation by its *layout*: a vector, an image or a stack of images."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from agent.errors import BadInput
from envs.protocol import LAYOUTS, MAX_STACK, STACK_LAYOUTS

MAX_FEATURES = 1 << 24
_SMALLEST_IMAGE = 16  # pixels on each side; a smaller grid is probably a board, not a picture
_PIXEL_RANGES = ((0, 1), (0, 255), (-1, 1))
_GREY_OR_RGB = (1, 3)
_CHOICES = (
    "Give --observation_layout channels_last (H,W[,C]), channels_first (C,H,W), "
    f"stack_first (K,H,W[,C]), stack_last (H,W[,C],K) or vector; C is 1 or 3, K up to {MAX_STACK}."
)


class ObservationReader:
    """Turns observations into vectors, or into frames with a standard order of axes.

    That order is stack, rows, columns, RGB, where the stack and RGB axes are optional.
    `layout` names the order of an observation's axes, such as "channels_last". If it is None, it is
    inferred from `space`. `known_stack` says that the first axis is known to be a stack of frames.
    """

    def __init__(
        self, label: str, space: spaces.Space[Any], layout: str | None, known_stack: bool = False
    ) -> None:
        _check_fixed_size(label, space)
        self.layout = layout = layout or _choose_layout(label, space, known_stack)
        self._space, self._is_box = space, isinstance(space, spaces.Box)
        self.frame_shape: tuple[int, ...] = (spaces.flatdim(space),)
        if layout == "vector":
            return
        if not isinstance(space, spaces.Box) or not (axes := _axes(space.shape, layout)):
            raise BadInput(f"{label}'s observations, {_brief(space)}, are not {layout}. {_CHOICES}")
        if not space.is_bounded():
            raise BadInput(_unknown_range(label, space))
        self._axes, (self._low, self._high) = axes, _value_range(space)
        shape = tuple(space.shape[axis] for axis in axes)
        grey_channel = len(shape) == 3 + (layout in STACK_LAYOUTS) and shape[-1] == 1
        self.frame_shape = shape[:-1] if grey_channel else shape

    def read(self, observation: Any) -> np.ndarray:
        if self.layout == "vector":
            if self._is_box:  # the same result as `spaces.flatten`, but faster
                return np.asarray(observation, self._space.dtype).reshape(self.frame_shape)
            return np.asarray(spaces.flatten(self._space, observation))
        image = np.reshape(observation, self._space.shape or ()).transpose(self._axes)
        if self._space.dtype != np.uint8:
            scale = 255 / (self._high - self._low or 1)
            image = np.rint((image.astype(np.float32) - self._low) * scale).clip(0, 255)
        return image.reshape(self.frame_shape)


def _axes(shape: tuple[int, ...], layout: str) -> tuple[int, ...]:
    """The transposition to (stack, rows, columns, channels), or () if `shape` is not `layout`."""
    match layout, shape:
        case "channels_last" | "channels_first", (_, _):
            return (0, 1)
        case "channels_last", (_, _, channels) if channels in _GREY_OR_RGB:
            return (0, 1, 2)
        case "channels_first", (channels, _, _) if channels in _GREY_OR_RGB:
            return (1, 2, 0)
        case "stack_first", (count, *frame) if count <= MAX_STACK:
            inner = _axes(tuple(frame), "channels_last") or _axes(tuple(frame), "channels_first")
            return inner and (0, *(axis + 1 for axis in inner))
        case "stack_last", (*frame, count) if count <= MAX_STACK:
            inner = _axes(tuple(frame), "channels_last")
            return inner and (len(frame), *inner)
    return ()


def _choose_layout(label: str, space: spaces.Space[Any], known_stack: bool) -> str:
    if not any(is_image(part, known_stack) for part in _parts(space)):
        return "vector"
    if not isinstance(space, spaces.Box):
        raise BadInput(
            f"{label}'s observations hold an image inside a {type(space).__name__}. Pick it out "
            "with a --wrapper, or give --observation_layout vector to flatten everything."
        )
    if not _has_pixel_range(space):
        raise BadInput(_unknown_range(label, space))

    def fits(layout: str) -> bool:
        sides = _axes(space.shape, layout)[layout in STACK_LAYOUTS :][:2]
        return bool(sides) and min(space.shape[axis] for axis in sides) >= _SMALLEST_IMAGE

    fitting = [layout for layout in LAYOUTS if fits(layout)]
    if known_stack and "stack_first" in fitting:
        return "stack_first"
    if not fitting or fitting == list(STACK_LAYOUTS):
        raise BadInput(f"{label}'s observations, {_brief(space)}, are ambiguous. {_CHOICES}")
    return fitting[0]  # if several fit, LAYOUTS' order reads an axis of 3 as RGB, not as a stack


def is_image(space: spaces.Space[Any], known_stack: bool = False) -> bool:
    if not isinstance(space, spaces.Box):
        return False
    long_sides = sum(side >= _SMALLEST_IMAGE for side in space.shape[known_stack:])
    return long_sides >= 2 and (len(space.shape) > 2 or _has_pixel_range(space))


def _has_pixel_range(space: spaces.Box) -> bool:
    return space.dtype == np.uint8 or _value_range(space) in _PIXEL_RANGES


def _value_range(space: spaces.Box) -> tuple[float, float]:
    return float(space.low.min()), float(space.high.max())


def _unknown_range(label: str, space: spaces.Box) -> str:
    low, high = _value_range(space)
    return (
        f"{label}'s observations, {_brief(space)}, lie in [{low:g}, {high:g}], not in an image's "
        "[0, 1], [0, 255] or [-1, 1]. Give --observation_layout vector; or, to scale finite bounds "
        "to an image's, channels_last, channels_first, stack_first or stack_last."
    )


def _check_fixed_size(label: str, space: spaces.Space[Any]) -> None:
    for part in _parts(space):
        try:
            flattenable = part.is_np_flattenable
        except NotImplementedError:
            flattenable = False
        if not flattenable:
            raise BadInput(
                f"{label}'s observations hold a {type(part).__name__}, which is not an array of "
                "fixed size. Give a --wrapper that turns them into a Box, or leaves that part out."
            )
    if (size := spaces.flatdim(space)) > MAX_FEATURES:
        raise BadInput(
            f"{label}'s observations have {size:,} numbers; the limit is {MAX_FEATURES:,}. "
            "Give a --wrapper that makes them smaller."
        )


def _parts(space: spaces.Space[Any]) -> Iterator[spaces.Space[Any]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for part in space.values() if isinstance(space, spaces.Dict) else space:
            yield from _parts(part)
    else:
        yield space


def _brief(space: spaces.Space[Any]) -> str:
    return f"{space.dtype} {space.shape}" if isinstance(space, spaces.Box) else type(space).__name__
