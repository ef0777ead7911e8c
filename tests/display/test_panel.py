import numpy as np
import pytest

from agent.display.panel import Scene, draw_panel


def panel(picture, observation, probabilities):
    names = [str(index) for index in range(len(probabilities))]
    return draw_panel(
        Scene("Game", picture, observation, names, np.array(probabilities), 0, [1.0], 5, "", "")
    )


def area(image, color):
    return (image == color).all(axis=-1).sum()


@pytest.mark.parametrize("rows", [210, 250])
def test_the_game_is_in_colour_beside_the_agents_frames(rows):
    picture = np.full((rows, 160, 3), (200, 0, 0), np.uint8)
    image = panel(picture, np.full((42, 42, 4), (1, 2, 3, 4), np.uint8), [0.5, 0.5])
    assert area(image, (200, 0, 0)) > 250_000
    assert [area(image, (grey,) * 3) for grey in (1, 2, 3, 4)] == [84 * 84] * 4


@pytest.mark.parametrize("others", [1, 17, 99])
def test_the_chosen_actions_bar_grows_with_its_probability(others):
    small, large = (
        area(panel(None, np.zeros(30), [p] + [(1 - p) / others] * others), (250, 184, 64))
        for p in (0.4, 0.8)
    )
    assert large / small == pytest.approx(2, abs=0.1)
