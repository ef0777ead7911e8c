import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.experience.priorities import Priorities


def test_steps_are_drawn_in_proportion_and_weighed_against_the_rarest():
    priorities = Priorities(rows=3, envs=2)
    priorities.cover(range(4, 6))
    priorities.set(np.array([4, 4, 5]), np.array([0, 1, 1]), np.array([0.5, 4.5, 2]))
    rows, games = priorities.sample(16, np.random.default_rng(0))
    rarities = priorities.importance(rows, games)
    drawn = list(zip(rows.tolist(), games.tolist(), rarities.round(3).tolist(), strict=True))
    assert drawn == [(4, 0, 1)] + [(4, 1, 0.111)] * 9 + [(5, 0, 0.5)] * 2 + [(5, 1, 0.25)] * 4


@given(st.integers(1, 7), st.integers(1, 3), st.lists(st.integers(1, 9), min_size=1, max_size=8))
def test_the_trees_equal_a_plain_table_as_the_ring_turns_and_across_saving(rows, games, moves):
    priorities, table, highest = Priorities(rows, games), {}, 1.0
    stop, random = 0, np.random.default_rng(0)
    for move in moves:
        stop += move
        live = range(max(0, stop - rows), stop)
        priorities.cover(live)
        table = {(r, g): table.get((r, g), highest) for r in live for g in range(games)}
        changed, value = (random.choice(live), random.integers(games)), random.integers(1, 9) / 2
        priorities.set(*(np.array([each]) for each in (*changed, value)))
        table[changed], highest = value, max(highest, value)
        state, priorities = priorities.get_state(), Priorities(rows, games)
        priorities.set_state(state)

        # Priorities are whole halves, so a draw from each half of the total is exact.
        steps = priorities.sample(round(2 * sum(table.values())), random)
        rarities = priorities.importance(*steps)
        drawn = list(zip(*steps, strict=True))
        assert {step: drawn.count(step) / 2 for step in drawn} == table
        assert rarities == pytest.approx([min(table.values()) / table[step] for step in drawn])
