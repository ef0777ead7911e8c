"""A joystick from key presses. OpenCV reports no releases, so a direction stays until changed."""

from collections.abc import Sequence

DIRECTIONS = ("UP", "DOWN", "LEFT", "RIGHT")
_OPPOSITE = {"UP": "DOWN", "DOWN": "UP", "LEFT": "RIGHT", "RIGHT": "LEFT"}
_FIRE_STEPS = 3


class Joystick:
    def __init__(self, action_names: Sequence[str]) -> None:
        self._action_keys = [
            {key for key in (*DIRECTIONS, "FIRE") if key in name} for name in action_names
        ]
        self._held: set[str] = set()
        self._fire_steps_left = 0
        self._typed_action: int | None = None

    def press(self, key: str) -> None:
        """A direction, FIRE, CENTRE, or a digit for the action of that number."""
        self._typed_action = None
        if key.isdigit() and int(key) < len(self._action_keys):
            self._typed_action = int(key)
        elif key == "FIRE":
            self._fire_steps_left = _FIRE_STEPS
        elif key == "CENTRE":
            self._held = set()
        elif key in DIRECTIONS:
            diagonal = self._held - {_OPPOSITE[key]} | {key}
            possible = any(diagonal <= keys for keys in self._action_keys)
            self._held = diagonal if possible else {key}

    @property
    def action(self) -> int:
        """The action that presses the most held keys, and no key that is not held."""
        if self._typed_action is not None:
            return self._typed_action
        wanted = self._held | ({"FIRE"} if self._fire_steps_left else set())
        ranks = [(keys <= wanted, "FIRE" in keys, len(keys)) for keys in self._action_keys]
        return ranks.index(max(ranks))

    def step(self) -> None:
        self._fire_steps_left = max(0, self._fire_steps_left - 1)
