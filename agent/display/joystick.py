"""A joystick from key presses. OpenCV reports no releases, so a direction stays until changed."""

from collections.abc import Sequence

DIRECTIONS = ("UP", "DOWN", "LEFT", "RIGHT")
_OPPOSITE = {"UP": "DOWN", "DOWN": "UP", "LEFT": "RIGHT", "RIGHT": "LEFT"}
_FIRE_STEPS = 3


class Joystick:
    def __init__(self, action_names: Sequence[str]) -> None:
        self._parts = [
            {part for part in (*DIRECTIONS, "FIRE") if part in name} for name in action_names
        ]
        self._held: set[str] = set()
        self._firing = 0
        self._numbered: int | None = None

    def press(self, key: str) -> None:
        """A direction, FIRE, CENTRE, or a digit for the action of that number."""
        self._numbered = None
        if key.isdigit() and int(key) < len(self._parts):
            self._numbered = int(key)
        elif key == "FIRE":
            self._firing = _FIRE_STEPS
        elif key == "CENTRE":
            self._held = set()
        elif key in DIRECTIONS:
            diagonal = self._held - {_OPPOSITE[key]} | {key}
            possible = any(diagonal <= parts for parts in self._parts)
            self._held = diagonal if possible else {key}

    @property
    def action(self) -> int:
        """The game's action that does most of what is held and nothing else."""
        if self._numbered is not None:
            return self._numbered
        wanted = self._held | ({"FIRE"} if self._firing else set())
        merits = [(parts <= wanted, "FIRE" in parts, len(parts)) for parts in self._parts]
        return merits.index(max(merits))

    def step(self) -> None:
        self._firing = max(0, self._firing - 1)
