"""Showing a spectator the first game of a group."""

import numpy as np

from agent.interfaces import Decision, Spectator, StepView
from envs.buffers import Group


def show_step(
    spectator: Spectator | None, group: Group, memory: np.ndarray, decision: Decision
) -> int | None:
    """Call between choosing and stepping. Returns the spectator's own action, if any."""
    if not spectator or not spectator.wants_frame():
        return None
    now = group.buffers
    view = StepView(
        picture=group.render(),
        observation=now.observations[0].copy(),
        memory=memory[0] * (not now.first[0]),
        action=int(decision.actions[0]),
        log_policy=decision.log_policy[0],
        value=float(decision.values[0]),
        score=0.0 if now.game_ended[0] else float(now.scores[0]),
        goal=decision.draw_goal() if decision.draw_goal else None,
    )
    return spectator.show(view)
