"""Behaviour cloning: learn to copy the actions in a data set. The agent plays only to be scored.

atari-agent record --checkpoint pretrained:Pong --episodes 20 --frame_size 42 --dataset pong/ours-v0
atari-agent train --env Pong --preset fast --alg cloning:Cloning --dataset pong/ours-v0
"""

import functools
from typing import Any

import minari
import numpy as np

from agent.api import PPO, BadInput, Batch, Output, Rollout, Tensor, pick, setting, tf

# An agent that sees colour gets each RGB frame as grey, Cb and Cr (BT.601, times 1000).
Y_CB_CR = np.array([[299, 587, 114], [-169, -331, 500], [500, -419, -81]], np.float32)


@functools.cache  # cached here, because checkpoints would save an attribute of the learner
def read_steps(dataset: str, depth: int, names: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The data set's observations, and for each the index in `names` of the action taken.

    Each observation is a stack of the last `depth` frames. If `depth` is 0, nothing is stacked.
    """
    games = minari.load_dataset(dataset)
    recorded, observations, actions = games.storage.metadata["action_names"], [], []
    for game in games.iterate_episodes():
        frames = game.observations[:-1]
        observations.append(stack(frames, game.infos["first"], depth) if depth else frames)
        actions += [recorded[action] for action in game.actions]
    if lacking := sorted(set(actions) - set(names)):
        raise BadInput(
            f"the agent lacks {dataset}'s {', '.join(lacking)}: add --full_action_space."
        )
    return np.concatenate(observations), np.array([names.index(name) for name in actions], np.int32)


def stack(frames: np.ndarray, first: np.ndarray, depth: int) -> np.ndarray:
    planes = frames[..., None]
    if frames.ndim == 4:
        planes = (np.rint(frames @ Y_CB_CR.T / 1000) + np.array([0, 128, 128])).clip(0, 255)
    stacks = np.zeros((*planes.shape[:3], depth - 1 + planes.shape[3]), np.uint8)
    stacks[..., depth - 1 :] = planes
    for step in np.flatnonzero(~first[: len(frames)]):
        stacks[step, ..., : depth - 1] = stacks[step - 1, ..., 1:depth]
    return stacks


class Cloning(PPO):
    class Settings(PPO.Settings):
        dataset: str = setting("", "a Minari id, of frames of the size that the agent sees")

    config: Settings

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.check_dataset()
        self.examples()  # fails now, before training, if the agent lacks a recorded action

    def check_dataset(self) -> None:
        """Refuse a data set whose game or preprocessing differs from this run's."""
        config, spaces = self.config, self.spaces
        if config.dataset not in minari.list_local_datasets():
            raise BadInput(f"there is no data set {config.dataset!r}: give --dataset ID.")
        games = minari.load_dataset(config.dataset)
        facts = games.storage.metadata
        if "action_names" not in facts:
            raise BadInput(f"{config.dataset} does not name its actions, as `record` would.")
        theirs = {"wrapper": None, **facts["protocol"], "env": facts["game"]}
        ours = {**vars(config), "env": config.game_title}
        for name in ("env", "wrapper", "frame_skip", "terminal_on_life_loss"):
            if theirs.get(name, ours[name]) != ours[name]:
                raise BadInput(
                    f"the data set has {name} {theirs[name]}, and this run {ours[name]}."
                )
        if not config.atari and games.env_spec and games.env_spec.kwargs["wrapper_state"]:
            raise BadInput(f"{config.dataset} was seen through wrappers whose state a clone lacks.")
        if config.atari and (config.ram or config.flicker or config.wrapper):
            raise BadInput("a data set holds plain screens: drop --ram, --flicker and --wrapper.")
        frame = (config.frame_size, config.frame_size, *[3] * spaces.color)
        if facts["observation_space"].shape != (
            frame if config.atari else spaces.observation_shape
        ):
            flags = f"--frame_size {config.frame_size}{' --color' * spaces.color}"
            raise BadInput(
                f"{config.dataset} has observations of shape {facts['observation_space'].shape}. "
                + (f"Record it with {flags}." if config.atari else "This run has others.")
            )

    def examples(self) -> tuple[np.ndarray, np.ndarray]:
        depth = self.spaces.depth if self.config.atari else 0
        return read_steps(self.config.dataset, depth, self.spaces.action_names)

    def batch_of(self, rollout: Rollout) -> Batch:
        batch, (observations, actions) = super().batch_of(rollout), self.examples()
        chosen = self.random.integers(len(actions), size=batch.actions.shape)
        return batch._replace(observations=observations[chosen], actions=actions[chosen])

    def loss(self, output: Output, batch: Batch, **weights: Tensor) -> dict[str, Tensor]:
        surprise = -tf.reduce_mean(pick(tf.nn.log_softmax(output.logits), batch.actions))
        return {"loss": surprise, "policy_loss": surprise}
