import numpy as np
import pytest

from agent.display.chart import draw_chart, score_range
from agent.display.panel import draw_game, draw_panel
from agent.display.scene import Caption, Progress, Scene


def panel(picture, observation, probabilities):
    names = [str(index) for index in range(len(probabilities))]
    picture = np.empty(0) if picture is None else picture
    caption = Caption("Game", names, action=0, score=5)
    return draw_panel(
        Scene(caption, picture, observation, np.array(probabilities), np.ones(1), np.empty(0))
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


def test_saliency_tints_only_where_it_is():
    heat = np.zeros((12, 12))
    heat[0, 0] = 1
    image = draw_game(Scene(None, np.zeros((210, 160, 3), np.uint8), None, None, None, heat), 2)
    assert image[10, 10, 1] > 100
    assert not image[100:].any()


def test_a_goal_is_drawn_beside_the_unchanged_panel():
    picture, frames = np.zeros((210, 160, 3), np.uint8), np.zeros((42, 42, 4), np.uint8)
    scene = Scene(
        Caption("Game", ["a"], 0, 0), picture, frames, np.ones(1), np.ones(1), np.empty(0)
    )
    plain, with_goal = (
        draw_panel(scene),
        draw_panel(scene._replace(goal=np.full((42, 42), 77, "u1"))),
    )
    np.testing.assert_array_equal(with_goal[:, -plain.shape[1] :], plain)
    assert area(with_goal[:, : -plain.shape[1]], (77, 77, 77)) == 320 * 420


PONG, SEAQUEST = {"random": -20.7, "human": 14.6}, {"random": 68.4, "human": 42054.7}
YELLOW, GREEN = (250, 184, 64), (110, 200, 140)


@pytest.mark.parametrize(
    ("scores", "levels", "expected"),
    [
        ([], {}, (-0.07, 1.07)),
        ([], PONG, (-23.171, 17.071)),
        ([0, 0], {}, (-0.07, 0.07)),
        ([500, 500], {}, (496.5, 503.5)),
        ([-21, 19], PONG, (-23.8, 21.8)),
        ([-21, -11], PONG, (-23.492, 17.092)),
        ([100, 1068.4], SEAQUEST, (-1.6, 1138.4)),  # the human line would flatten the curve
        ([0, 0], {"random": 0, "human": 30}, (-2.1, 32.1)),
    ],
)
def test_the_charts_range_of_scores(scores, levels, expected):
    assert score_range(np.array(scores), levels) == pytest.approx(expected)


def plot(curve, levels):
    """The part of the chart below its heading."""
    return draw_chart(Progress(5000, 10**7, 60.0, "score", 20, levels), np.array(curve))[135:]


def test_the_curve_rises_to_the_human_line_at_the_human_score():
    image = plot([(0, -21, -21), (5000, 14.6, 14.6)], PONG)
    rows, columns = np.nonzero((image == YELLOW).all(axis=-1))
    human = (image == GREEN).all(axis=-1).sum(axis=1).argmax()
    assert rows[columns == columns.max()].mean() == pytest.approx(human, abs=1)
    assert rows[columns == columns.min()].mean() > human + 350
    assert np.ptp(columns) > 350  # although the run has spent little of its budget


@pytest.mark.parametrize(
    ("curve", "levels", "has_curve", "has_human_line"),
    [
        ([], {}, False, False),
        ([], SEAQUEST, False, True),
        ([(80, 200, 200)], SEAQUEST, True, False),
        ([(80, 9, 9)], {}, True, False),
    ],
)
def test_the_chart_draws_what_there_is(curve, levels, has_curve, has_human_line):
    image = plot(curve, levels)
    assert (area(image, YELLOW) > 0, area(image, GREEN) > 0) == (has_curve, has_human_line)
