"""Behaviour cloning: learn to take the actions in a data set. Its own games only measure it.

atari-agent record --checkpoint pretrained:Pong --episodes 20 --frame_size 42 --dataset pong/ours-v0
atari-agent train --env Pong --preset fast --alg cloning:Cloning --dataset pong/ours-v0
"""

import functools

import minari
import numpy as np

from agent.api import PPO, BadInput, Batch, Output, Rollout, Tensor, pick, setting, tf


@functools.cache  # not an attribute, so that checkpoints do not keep it
def read_steps(dataset: str, depth: int) -> tuple[np.ndarray, np.ndarray]:
    """Stacks of the last `depth` frames, as an agent sees them, and the action taken on each."""
    stacks: list[np.ndarray] = []
    actions = []
    for episode in minari.load_dataset(dataset).iterate_episodes():
        for frame, first in zip(episode.observations[:-1], episode.infos["first"], strict=False):
            older = np.zeros((*frame.shape, depth), np.uint8) if first else stacks[-1]
            stacks.append(np.dstack([older[..., 1:], frame]))
        actions.append(episode.actions)
    return np.stack(stacks), np.concatenate(actions).astype(np.int32)


class Cloning(PPO):
    class Settings(PPO.Settings):
        dataset: str = setting("", "a Minari id, of grey frames of the size that the agent sees")

    config: Settings

    def batch_of(self, rollout: Rollout) -> Batch:
        batch, shape = super().batch_of(rollout), self.spaces.observation_shape
        stacks, actions = read_steps(self.config.dataset, shape[-1])
        if stacks.shape[1:] != shape:
            raise BadInput(f"record the data set with --frame_size {shape[0]}.")
        chosen = self.random.integers(len(actions), size=batch.actions.shape)
        return batch._replace(observations=stacks[chosen], actions=actions[chosen])

    def loss(self, output: Output, batch: Batch, **weights: Tensor) -> dict[str, Tensor]:
        surprise = -tf.reduce_mean(pick(tf.nn.log_softmax(output.logits), batch.actions))
        return {"loss": surprise, "policy_loss": surprise}
