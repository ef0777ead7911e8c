"""Several environments stepped in one process: their frame stacks, resets, saving and restoring."""

import zlib
from array import array
from collections.abc import Callable, Sequence

import numpy as np

from agent.seeds import Stream, derive_seed
from envs.buffers import Buffers
from envs.info import info_numbers
from envs.making import describe, make_environment
from envs.palette import SCREEN, Shrinker
from envs.preprocess import advance_observations, clear_older_frames, push_frames
from envs.protocol import Environment, GameSpec
from envs.recordings import Recording

_LEAST_FOR_SHRINKER = 4  # with fewer environments, a `Shrinker` is slower than plain resizing


def _action_numbers(agent_actions: Sequence[str], game_actions: Sequence[str]) -> Sequence[int]:
    """Map each of the agent's actions to the index of the same action in this game.

    An agent trained on several games can have actions that this game lacks. Its network masks them
    out, so only a random policy picks them, and they map to an arbitrary action.
    """
    if agent_actions == game_actions:
        return range(len(game_actions))
    return [
        game_actions.index(name) if name in game_actions else number % len(game_actions)
        for number, name in enumerate(agent_actions)
    ]


def _shrinker_for(spec: GameSpec, envs: Sequence[Environment]) -> Shrinker | None:
    """A fast resizer for `envs`. None unless all are 210x160 Atari with no wrapper or --flicker."""
    consoles = [env.console for env in envs if env.console is env and env.console]
    if len(consoles) < max(len(envs), _LEAST_FOR_SHRINKER):
        return None
    if any(each.frame_shape[:2] != SCREEN for each in consoles):
        return None
    shrinker = Shrinker(len(envs), spec.frame_size, spec.color)
    for console, screens in zip(consoles, shrinker.screens, strict=True):
        console.write_palette_indices_to(screens)
    return shrinker


class EnvBatch:
    """Steps several environments, each of which reads and writes one row of `buffers`.

    An environment's *slot* is its index among all those of the run: `first_slot` + its row. The
    slot decides which of the run's games the environment plays, and the seeds of its episodes.
    """

    def __init__(
        self, spec: GameSpec, seed: int, first_slot: int, buffers: Buffers, drawable: bool = False
    ) -> None:
        self._spec, self._seed, self._first_slot, self._buffers = spec, seed, first_slot, buffers
        games, rows = spec.games, range(len(buffers.actions))
        buffers.game_ids[:] = game_ids = [(first_slot + row) % len(games) for row in rows]
        self._envs = [make_environment(games[each], drawable) for each in game_ids]
        self._spaces = self._envs[0].spaces
        names = describe(spec).action_names if len(games) > 1 else self._spaces.action_names
        self._action_numbers = [_action_numbers(names, env.action_names) for env in self._envs]
        frames = [np.zeros(env.frame_shape, buffers.observations.dtype) for env in self._envs]
        self._frames = np.stack(frames) if len({each.shape for each in frames}) == 1 else frames
        self._shrinker = _shrinker_for(spec, self._envs)
        self._episodes = [0 for _ in rows]  # how many episodes each environment has finished
        self._histories = [array("H") for _ in rows]  # the actions so far in each row's episode
        self._wrappers_at_start = ["" for _ in rows]
        for row in rows:
            self._reset(row)

    def start_evaluation(self, seed: int, wrapper_state: str) -> None:
        self._envs[0].wrappers.set_state(wrapper_state, frozen=True)
        self._reset(0, seed)

    def _reset(self, row: int, seed: int | None = None) -> None:
        if seed is None:
            position = self._first_slot + row, self._episodes[row]
            seed = derive_seed(self._seed, Stream.TRAINING_EPISODES, *position)
        self._wrappers_at_start[row] = self._envs[row].wrappers.get_state()
        self._envs[row].reset(seed)
        self._histories[row] = array("H")
        self._buffers.observations[row] = 0
        self._push_frames(slice(row, row + 1))
        self._buffers.first[row] = True

    def step(self) -> None:
        """Take `buffers.actions`. An environment whose episode ends is reset in the same step."""
        out, lives_are_terminal = self._buffers, self._spec.terminal_on_life_loss
        for row, action in enumerate(out.actions.tolist()):
            env, history = self._envs[row], self._histories[row]
            history.append(action)
            reward, life_lost, game_over, capped = env.step(self._action_numbers[row][action])
            out.rewards[row], out.scores[row], out.lengths[row] = reward, env.score, len(history)
            out.terminated[row] = terminated = game_over or (life_lost and lives_are_terminal)
            out.truncated[row], out.first[row] = capped and not terminated, capped or terminated
            out.episode_ended[row], out.capped[row] = game_over or capped, capped
        self._push_frames(slice(None))
        if out.info.size:
            out.info[:] = [info_numbers(env.info, self._spaces.info_keys) for env in self._envs]
        for row in out.first.nonzero()[0].tolist():
            if out.episode_ended[row]:
                out.final_observations[row] = out.observations[row]
                self._episodes[row] += 1
                self._reset(row)
            else:
                clear_older_frames(out.observations[row], self._spaces)

    def _push_frames(self, rows: slice) -> None:
        observations, frames = self._buffers.observations[rows], self._frames[rows]
        if self._shrinker:
            push_frames(observations, self._shrinker.frames()[rows])
            return
        for env, frame in zip(self._envs[rows], frames, strict=True):
            env.observe(frame)
        if isinstance(frames, np.ndarray):
            advance_observations(observations, frames, self._spaces)
        else:  # the screens of these games differ in height, so they cannot be resized together
            for observation, frame in zip(observations, frames, strict=True):
                advance_observations(observation[None], frame[None], self._spaces)

    def record(self) -> list[Recording]:
        return [
            Recording(
                self._episodes[row],
                self._histories[row].tolist(),
                self._fingerprint(row),
                self._wrappers_at_start[row],
                env.wrappers.get_state(),
            )
            for row, env in enumerate(self._envs)
        ]

    def restore(
        self, row: int, recording: Recording, on_step: Callable[[], None] = lambda: None
    ) -> bool:
        """Replay `recording` in environment `row`. The caller restores that row of the buffers.

        If the replay does not end in the recorded state, start the next episode and return False.
        """
        env = self._envs[row]
        self._episodes[row] = recording.number
        arrived = self._repeat_actions(row, recording, on_step)
        if not arrived and env.console:
            env.console.rules_of_release_0_3 = True
            arrived = self._repeat_actions(row, recording, on_step)
            env.console.rules_of_release_0_3 = False
        if arrived:
            self._histories[row] = array("H", recording.actions)
        else:
            self._episodes[row] += 1
            env.wrappers.set_state(recording.wrappers_now)
            self._reset(row)
        return arrived

    def _repeat_actions(self, row: int, recording: Recording, on_step: Callable[[], None]) -> bool:
        """Replay the recorded actions. Returns whether the frame and score match the recording."""
        env = self._envs[row]
        env.wrappers.set_state(recording.wrappers_at_start)
        self._reset(row)
        for action in recording.actions:
            on_step()
            result = env.step(self._action_numbers[row][action])
            if result.game_over or result.capped:
                return False
        return self._fingerprint(row) == recording.fingerprint

    def _fingerprint(self, row: int) -> int:
        env = self._envs[row]
        env.observe(self._frames[row])
        # A wrongly restored wrapper might show only in the rewards, so the checksum includes them.
        totals = [env.score, env.reward_sum] if self._spec.wrappers else [env.score]
        return zlib.crc32(self._frames[row].tobytes() + np.array(totals, np.float64).tobytes())

    def render(self) -> np.ndarray | None:
        return self._envs[0].render()

    def close(self) -> None:
        for env in self._envs:
            env.close()
