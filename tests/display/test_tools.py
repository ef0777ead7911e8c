import numpy as np
import pytest

from agent.display.scene import saliency
from agent.display.viewer import Joystick
from agent.experience.random_policy import RandomPolicy

PONG = ["NOOP", "FIRE", "RIGHT", "LEFT", "RIGHTFIRE", "LEFTFIRE"]
MAZE = ["NOOP", "UP", "RIGHT", "LEFT", "DOWN", "UPRIGHT", "UPLEFT"]


@pytest.mark.parametrize(
    ("names", "keys", "action"),
    [
        (PONG, "", "NOOP"),
        (PONG, "RIGHT LEFT", "LEFT"),
        (PONG, "RIGHT FIRE", "RIGHTFIRE"),
        (PONG, "RIGHT FIRE . . .", "RIGHT"),
        (PONG, "RIGHT CENTRE", "NOOP"),
        (PONG, "UP", "NOOP"),
        (PONG, "5", "LEFTFIRE"),
        (MAZE, "UP RIGHT LEFT", "UPLEFT"),
        (MAZE, "DOWN LEFT FIRE", "LEFT"),
    ],
)
def test_joystick(names, keys, action):
    joystick = Joystick(names)
    for key in keys.split():
        joystick.step() if key == "." else joystick.press(key)
    assert names[joystick.action] == action


class WatchesOnePixel(RandomPolicy):
    def act(self, observations, *arguments):
        logits = observations[:, 5, 30, -1:] * np.array([0.01, -0.01])
        return super().act(observations, *arguments)._replace(logits=logits)


def test_saliency_finds_what_the_policy_uses_and_not_what_is_merely_bright():
    observation = np.zeros((48, 48, 4), np.uint8)
    observation[5, 30] = observation[40, 10] = 255
    heat = saliency(WatchesOnePixel(2), observation, np.zeros(0))
    assert (heat[1, 7], heat[10, 2]) == (1, 0)
    assert not saliency(RandomPolicy(2), observation, np.zeros(0)).any()
