"""An Atari game on the emulator (ALE): frame skip, sticky actions, lives and the raw score."""

import contextlib
import sys
from typing import Any

import numpy as np
from ale_py import Action, ALEInterface, LoggerMode, roms

from agent.errors import BadInput
from envs.names import title
from envs.palette import brighter
from envs.protocol import GameSpec, Spaces, StepResult
from envs.wrapper_state import StatefulWrappers

# An Atari game's score counter has few digits, so it wraps around to 0 at one of these scores.
_COUNTER_CAPACITIES = (10**4, 10**5, 2 * 10**5, 10**6, 10**7, 10**8)


def load_emulator(rom: str) -> ALEInterface:
    ALEInterface.setLoggerMode(LoggerMode.Error)
    ale = ALEInterface()
    # Turn off ALE's sticky actions, which would carry an action over into the next episode. `_hold`
    # implements them instead.
    ale.setFloat("repeat_action_probability", 0.0)
    ale.setInt("random_seed", 0)
    with contextlib.redirect_stdout(sys.stderr):  # ale-py prints ALE_ROMS_DIR if that is set
        ale.loadROM(str(roms.get_rom_path(rom)))
    return ale


def _select_variant(ale: ALEInterface, spec: GameSpec) -> None:
    for name, wanted, available, select in (
        ("mode", spec.mode, ale.getAvailableModes(), ale.setMode),
        ("difficulty", spec.difficulty, ale.getAvailableDifficulties(), ale.setDifficulty),
    ):
        if wanted is None:
            continue
        if wanted not in available:
            listed = ", ".join(map(str, sorted(available)))
            raise BadInput(f"{title(spec.game)} has no {name} {wanted}; it has {listed}.")
        select(wanted)


def unwrapped_reward(reward: int, score: float) -> int:
    """Correct the huge negative reward that ALE reports when a score counter wraps around."""
    for capacity in _COUNTER_CAPACITIES:
        if 0.9 * capacity <= min(-reward, score) and -reward <= capacity:
            return reward + capacity
    return reward


class AtariEnvironment:
    def __init__(self, spec: GameSpec, drawable: bool = False) -> None:
        self._spec, self.wrappers = spec, StatefulWrappers()
        self.ale = ale = load_emulator(spec.game)
        _select_variant(ale, spec)
        self._power_on = ale.cloneState(include_rng=True)
        actions = ale.getLegalActionSet() if spec.full_action_space else ale.getMinimalActionSet()
        self._actions = [action.value for action in actions]
        # The actions that start play: some games wait for the joystick's fire button, and some also
        # for the next action in the game's list.
        self._serve: list[int] = []
        if spec.fire_reset and Action.FIRE in actions:
            fire = actions.index(Action.FIRE)
            self._serve = self._actions[fire : fire + 2]
        screen = tuple(ale.getScreenDims())
        frame = (*screen, 3) if spec.color else screen
        self._read_screen = ale.getScreenRGB if spec.color else ale.getScreenGrayscale
        self.frame_shape: tuple[int, ...] = (ale.getRAMSize(),) if spec.ram else frame
        self.action_names = tuple(action.name for action in actions)
        self.spaces = Spaces.of(spec, self.frame_shape, self.action_names)
        self._screens = [] if spec.ram else [np.zeros(frame, np.uint8) for _ in range(2)]
        # For videos: the second-to-last screen, in grey and RGB, for `screen` to max with the last.
        shapes = (screen, (*screen, 3)) if drawable else ()
        self._earlier_pictures = [np.zeros(shape, np.uint8) for shape in shapes]
        self.score = self.reward_sum = 0.0
        self._life_lost = self._indexed = False
        # In atari-agent 0.3 and earlier, falling to 0 lives was not a lost life, and the automatic
        # steps that restart play gave no reward. This flag restores episodes by those rules.
        self.rules_of_release_0_3 = False

    @property
    def console(self) -> "AtariEnvironment":
        return self

    @property
    def info(self) -> dict[str, Any]:
        return {"lives": self.ale.lives(), "life_lost": self._life_lost}

    def write_palette_indices_to(self, screens: np.ndarray) -> None:
        """From now on, store the last two screens in `screens` as palette indices, not colours."""
        self._screens, self._read_screen, self._indexed = list(screens), self.ale.getScreen, True

    def reset(self, seed: int) -> None:
        # In some games, such as Assault, reset_game() alone leaves traces of the last episode.
        self.ale.restoreState(self._power_on)
        self.ale.reset_game()
        self._random = np.random.default_rng(seed)
        self._held = Action.NOOP.value
        self._frames_left = self._spec.max_frames
        self.score = self.reward_sum = 0.0
        self._life_lost = False
        noop_max = self._spec.noop_max
        noops = int(self._random.integers(1, noop_max + 1)) if noop_max else 0
        self._hold(Action.NOOP.value, noops)
        for action in self._serve:
            self._hold(action, self._spec.frame_skip)
        self._lives = self.ale.lives()

    def step(self, action: int) -> StepResult:
        ale, skip = self.ale, self._spec.frame_skip
        reward = self._hold(self._actions[action], skip)
        # Some games count only spare lives, so 0 lives does not mean that the episode is over.
        goes_on = ale.lives() > 0 if self.rules_of_release_0_3 else not ale.game_over()
        self._life_lost = life_lost = goes_on and ale.lives() < self._lives
        if life_lost and self._serve:
            hidden = sum(self._hold(each, skip) for each in (Action.NOOP.value, *self._serve))
            reward += 0 if self.rules_of_release_0_3 else hidden
        if self._spec.clip_rewards:
            reward = (reward > 0) - (reward < 0)
        self.reward_sum += reward
        self._lives = ale.lives()
        game_over = ale.game_over()
        return StepResult(reward, life_lost, game_over, self._frames_left == 0 and not game_over)

    def _hold(self, action: int, frames: int) -> float:
        """Repeat `action` for some frames and keep the last two screens. Returns the reward."""
        ale, sticky = self.ale, self._spec.sticky
        frames = min(frames, self._frames_left)
        self._frames_left -= frames
        if frames == 0:
            self._keep_earlier_screen()
        reward, second_to_last = 0, min(2, frames)
        for remaining in range(frames, 0, -1):
            if not sticky or self._random.random() >= sticky:
                self._held = action
            gain = ale.act(self._held)  # after game over, `act` does nothing and returns 0
            reward += gain if gain >= 0 else unwrapped_reward(gain, self.score + reward)
            if remaining == second_to_last:
                self._keep_earlier_screen()
        if self._screens:
            self._read_screen(self._screens[1])
        self.score += reward
        return reward

    def _keep_earlier_screen(self) -> None:
        if self._screens:
            self._read_screen(self._screens[0])
        if self._earlier_pictures:
            self.ale.getScreenGrayscale(self._earlier_pictures[0])
            self.ale.getScreenRGB(self._earlier_pictures[1])

    def observe(self, out: np.ndarray) -> None:
        if self._spec.ram:
            np.divide(self.ale.getRAM(), np.float32(255), out=out)
        elif self._indexed:
            out[:] = brighter(self._screens[0], self._screens[1], self._spec.color)
        else:  # the maximum of two frames shows sprites that are drawn on every other frame
            np.maximum(self._screens[0], self._screens[1], out=out)

    def screen(self, color: bool) -> np.ndarray:
        """The full-size screen. Grey is read from ALE, as RGB-to-grey does not always match it."""
        picture = self.ale.getScreenRGB() if color else self.ale.getScreenGrayscale()
        if self._earlier_pictures:  # include sprites that are drawn on every other frame
            np.maximum(picture, self._earlier_pictures[color], out=picture)
        return picture

    def render(self) -> np.ndarray:
        return self.screen(color=True)

    def close(self) -> None:
        """There is nothing to release: the emulator uses only memory."""
