"""A wrapper that shapes the reward. The logged scores are still the game's unshaped scores.

From this folder:

    atari-agent train --env Breakout --wrapper shaped_reward:LifePenalty --log_info penalty
    atari-agent evaluate --checkpoint runs/Breakout-a2c-0 --wrapper shaped_reward:LifePenalty
"""

from typing import Any

import gymnasium


class LifePenalty(gymnasium.Wrapper):
    """Subtracts 1 for a lost life. Rewards reach a wrapper already clipped, so a hit earns 1."""

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        penalty = 1.0 if info.get("life_lost") or terminated else 0.0
        info = info | {"penalty": penalty}
        return observation, float(reward) - penalty, terminated, truncated, info
