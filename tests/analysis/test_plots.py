import numpy as np
import pytest

from agent.analysis.curves import Axes, trailing_mean
from agent.analysis.grouping import group_runs
from agent.analysis.plots import draw_curves, render_curves
from envs.errors import BadInput
from tests.analysis.folders import load, write_monitor, write_scores


def panels(*folders, **axes):
    return draw_curves(group_runs(load(*folders)), Axes(**axes), lambda _: None).axes


def test_trailing_mean():
    assert trailing_mean(np.array([2.0, 4, 8, 0]), 2).tolist() == [2, 3, 6, 4]


@pytest.mark.parametrize(("x", "end"), [("steps", 2000), ("frames", 8000), ("time", 2.5 / 60)])
def test_seeds_become_a_mean_and_a_band_and_a_longer_seed_goes_on_alone(x, end, tmp_path):
    write_scores(tmp_path / "m_0", 0, 2)
    write_scores(tmp_path / "m_1", 4, 8, 9)
    write_scores(tmp_path / "m_boxing_0", 1, env="Boxing-v4")
    boxing, pong = panels(tmp_path, x=x, window=1)
    assert (boxing.get_title(), pong.get_title()) == ("Boxing", "Pong")
    mean, rest = pong.lines
    assert mean.get_xydata()[-1] == pytest.approx([end, 5])
    assert rest.get_ydata()[-1] == 9
    band = pong.collections[0].get_paths()[0].vertices[:, 1]
    assert (band.min(), band.max()) == (0, 8)


@pytest.mark.parametrize(
    ("env", "references"), [("Pong-v4", [[[500_000, -17.4]]]), ("Pong-v0", [])]
)
def test_the_published_curve_appears_under_its_own_protocol(env, references, tmp_path):
    (panel,) = panels(write_monitor(tmp_path / "ppo", [(0, 300_000, 1), (1, 300_000, 2)], env=env))
    assert [line.get_xydata().tolist() for line in panel.lines[1:]] == references


def test_any_column(assault_run):
    assert panels(assault_run, y="frames")[0].lines[0].get_xydata()[-1].tolist() == [400, 1600]
    with pytest.raises(BadInput, match="column 'nothing'"):
        panels(assault_run, y="nothing")


@pytest.mark.parametrize(
    ("kind", "magic"), [("png", b"\x89PNG"), ("pdf", b"%PDF"), ("svg", b"<?xml")]
)
def test_formats_with_a_name_that_is_not_valid_mathematics(kind, magic, tmp_path):
    groups = group_runs(load(rf"_$\oops$={write_scores(tmp_path, 1, 2)}"))
    assert render_curves(groups, Axes(), kind, lambda _: None).startswith(magic)
