"""Several games stepped together in one process: episodes, restarts, frame stacks, restoring."""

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

_LEAST_TO_SHRINK = 4  # with fewer games, finding what changed takes longer than it saves


def _own_numbers(names: Sequence[str], own: Sequence[str]) -> Sequence[int]:
    """A game's number for each of the agent's actions. Only random play takes one that it lacks."""
    if names == own:
        return range(len(own))
    return [own.index(name) if name in own else n % len(own) for n, name in enumerate(names)]


def _shrinker_for(spec: GameSpec, games: Sequence[Environment]) -> Shrinker | None:
    """If all are NTSC games whose screens nothing else looks at."""
    consoles = [game.console for game in games if game.console is game and game.console]
    if len(consoles) < max(len(games), _LEAST_TO_SHRINK):
        return None
    if any(each.frame_shape[:2] != SCREEN for each in consoles):
        return None
    shrinker = Shrinker(len(games), spec.frame_size, spec.color)
    for console, screens in zip(consoles, shrinker.screens, strict=True):
        console.write_numbers_to(screens)
    return shrinker


class EnvBatch:
    """Plays the games numbered `slots` of a run, reading and writing their rows of `buffers`."""

    def __init__(
        self, spec: GameSpec, seed: int, slots: range, buffers: Buffers, drawable: bool = False
    ) -> None:
        self._spec, self._seed, self._slots, self._buffers = spec, seed, slots, buffers
        specs = spec.games
        buffers.game_ids[:] = game_ids = [slot % len(specs) for slot in slots]
        self._games = [make_environment(specs[each], drawable) for each in game_ids]
        self._spaces = self._games[0].spaces
        names = describe(spec).action_names if len(specs) > 1 else self._spaces.action_names
        self._own_actions = [_own_numbers(names, game.action_names) for game in self._games]
        frames = [np.zeros(game.frame_shape, buffers.observations.dtype) for game in self._games]
        self._frames = np.stack(frames) if len({each.shape for each in frames}) == 1 else frames
        self._shrinker = _shrinker_for(spec, self._games)
        self._numbers = [0] * len(slots)
        self._histories = [array("H") for _ in slots]
        self._wrappers_at_start = [""] * len(slots)
        for row in range(len(slots)):
            self.start(row)

    def start_evaluation(self, row: int, seed: int, wrapper_state: str) -> None:
        self._games[row].wrappers.set_state(wrapper_state, frozen=True)
        self.start(row, seed)

    def start(self, row: int, seed: int | None = None) -> None:
        """Begin a game: the slot's current one, or the one that `seed` names."""
        if seed is None:
            seed = derive_seed(
                self._seed, Stream.TRAINING_EPISODES, self._slots[row], self._numbers[row]
            )
        self._wrappers_at_start[row] = self._games[row].wrappers.get_state()
        self._games[row].reset(seed)
        self._histories[row] = array("H")
        self._buffers.observations[row] = 0
        self._push(slice(row, row + 1))
        self._buffers.first[row] = True

    def step(self) -> None:
        """Play `buffers.actions`. A game that ends is followed by the next within the same step."""
        out, outcomes = self._buffers, []
        for row, action in enumerate(out.actions.tolist()):
            game, history = self._games[row], self._histories[row]
            history.append(action)
            outcomes.append((*game.step(self._own_actions[row][action]), game.score, len(history)))
        self._push(slice(None))
        if out.info.size:
            out.info[:] = [info_numbers(game.info, self._spaces.info_keys) for game in self._games]

        rewards, life_lost, game_over, capped, scores, lengths = np.array(outcomes, float).T
        out.rewards[:] = rewards
        out.terminated[:] = game_over + life_lost * self._spec.terminal_on_life_loss
        out.capped[:], out.scores[:], out.lengths[:] = capped, scores, lengths
        out.truncated[:] = out.capped & ~out.terminated
        out.episode_ended[:] = game_over + capped
        out.first[:] = out.terminated | out.truncated
        for row in np.flatnonzero(out.first).tolist():
            if out.episode_ended[row]:
                out.final_observations[row] = out.observations[row]
                self._numbers[row] += 1
                self.start(row)
            else:
                clear_older_frames(out.observations[row], self._spaces)

    def _push(self, rows: slice) -> None:
        observations, frames = self._buffers.observations[rows], self._frames[rows]
        if self._shrinker:
            push_frames(observations, self._shrinker.frames()[rows])
            return
        for game, frame in zip(self._games[rows], frames, strict=True):
            game.observe(frame)
        if isinstance(frames, np.ndarray):
            advance_observations(observations, frames, self._spaces)
        else:  # a few games have taller screens
            for observation, frame in zip(observations, frames, strict=True):
                advance_observations(observation[None], frame[None], self._spaces)

    def record(self, row: int) -> Recording:
        return Recording(
            self._numbers[row],
            self._histories[row].tolist(),
            self._fingerprint(row),
            self._wrappers_at_start[row],
            self._games[row].wrappers.get_state(),
        )

    def replay(
        self, row: int, recording: Recording, on_step: Callable[[], None] = lambda: None
    ) -> bool:
        """Return a game to a recorded point; the caller restores its row of the buffers.

        If the game does not repeat itself, start the slot's next game and return False.
        """
        game = self._games[row]
        self._numbers[row] = recording.number
        arrived = self._play_again(row, recording, on_step)
        if not arrived and game.console:
            game.console.earlier_rules = True
            arrived = self._play_again(row, recording, on_step)
            game.console.earlier_rules = False
        if arrived:
            self._histories[row] = array("H", recording.actions)
        else:
            self._numbers[row] += 1
            game.wrappers.set_state(recording.wrappers_now)
            self.start(row)
        return arrived

    def _play_again(self, row: int, recording: Recording, on_step: Callable[[], None]) -> bool:
        """Whether the recorded actions lead to the recorded point."""
        game = self._games[row]
        game.wrappers.set_state(recording.wrappers_at_start)
        self.start(row)
        for action in recording.actions:
            on_step()
            outcome = game.step(self._own_actions[row][action])
            if outcome.game_over or outcome.capped:
                return False
        return self._fingerprint(row) == recording.fingerprint

    def _fingerprint(self, row: int) -> int:
        game = self._games[row]
        game.observe(self._frames[row])
        # A wrapper that remembers earlier games may show it in nothing but its rewards.
        totals = [game.score, game.reward_sum] if self._spec.wrappers else [game.score]
        return zlib.crc32(self._frames[row].tobytes() + np.array(totals, np.float64).tobytes())

    def render(self, row: int) -> np.ndarray | None:
        return self._games[row].render()

    def close(self) -> None:
        for game in self._games:
            game.close()
