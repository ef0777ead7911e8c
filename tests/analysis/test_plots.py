import numpy as np
import pytest

from agent.analysis.curves import trailing_mean
from agent.analysis.drawing import looks_of
from agent.analysis.results import plot
from agent.errors import BadInput
from tests.analysis.folders import write_monitor, write_run, write_scores, write_seeds

PONG = {"DQN": (-20.4, -19.1), "Rainbow": (-20.4, -20.6), "IQN": (-19.4, -13.8)}  # by Dopamine


def panels(*folders, **axes):
    return plot(*folders, **axes).axes


def legend(figure):
    return [text.get_text() for text in figure.legends[0].texts]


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
    ("env", "references"),
    [
        ("Pong-v4", [[[500_000, -17.4]]]),
        ("Pong-v0", [[[250_000, PONG[agent][0]], [500_000, PONG[agent][1]]] for agent in PONG]),
    ],
)
def test_a_published_curve_appears_under_its_own_protocol(env, references, tmp_path):
    (panel,) = panels(write_monitor(tmp_path / "ppo", [(0, 300_000, 1), (1, 300_000, 2)], env=env))
    assert [line.get_xydata().tolist() for line in panel.lines[1:]] == references


@pytest.mark.parametrize("at_once", [16, 64])
def test_the_curve_of_an_agent_that_does_not_learn_is_flat(at_once, tmp_path):
    """A game scores its length. A plain mean would start at 0.7 of the true one."""
    random = np.random.default_rng(0)
    for seed in range(12):
        lengths = 100 + 50 * random.poisson(1.5, (at_once, 9))
        games = sorted(zip(lengths.cumsum(axis=1).flat, lengths.flat, strict=True))
        lines = [f"{n},{n},{end},{at_once * end}\n" for end, n in games if end < 500]
        log = write_run(tmp_path / str(seed), seed=seed, num_env=at_once) / "0.monitor.csv"
        log.write_text("r,l,t,total_timesteps\n" + "".join(lines))
    assert panels(tmp_path)[0].lines[0].get_ydata() == pytest.approx(175, rel=0.06)


def test_a_method_without_the_column_is_named(tmp_path, capsys):
    write_run(tmp_path / "a", 1)
    write_scores(tmp_path / "theirs", 1)
    plot(tmp_path, y="value_loss")
    assert "not drawn, since they log no value_loss: theirs." in capsys.readouterr().err


@pytest.mark.parametrize(
    ("values", "limits"), [((0.002, 0.004), (1e-3, 1e-2)), ((0, 0.3), (1e-10, 1))]
)
def test_the_axis_of_kl_ends_on_powers_of_ten(values, limits, tmp_path):
    write_scores(tmp_path, 1)
    (tmp_path / "progress.csv").write_text("total_timesteps,kl\n1,{}\n2,{}\n".format(*values))
    assert panels(tmp_path, y="kl")[0].get_ylim() == pytest.approx(limits)


def test_any_column(assault_run):
    assert panels(assault_run, y="frames")[0].lines[0].get_xydata()[-1].tolist() == [400, 1600]
    with pytest.raises(BadInput, match="column 'nothing'"):
        panels(assault_run, y="nothing")


@pytest.mark.parametrize(
    ("kind", "magic"), [("png", b"\x89PNG"), ("pdf", b"%PDF"), ("svg", b"<?xml")]
)
def test_formats_with_a_name_that_is_not_valid_mathematics(kind, magic, tmp_path):
    out = tmp_path / f"curves.{kind}"
    figure = plot(rf"_$\oops$={write_scores(tmp_path, 1, 2)}", title=r"$\oops$", out=out)
    assert out.read_bytes().startswith(magic)
    assert (figure.get_suptitle(), legend(figure)) == (r"$\oops$", [r"_$\oops$"])


@pytest.mark.parametrize(
    ("window", "label"),
    [
        (100, "mean of all episodes so far"),
        (10, "mean of up to 10 episodes"),
        (1, "episode by episode"),
    ],
)
def test_the_score_is_labelled_as_what_it_is(window, label, tmp_path):
    (panel,) = panels(write_scores(tmp_path, *range(15)), window=window)
    assert panel.get_ylabel() == f"score, {label}"


@pytest.mark.parametrize(
    ("methods", "kept"),
    [
        ("a2c", ["a2c"]),  # a whole name selects that method alone
        ("ACKTR", ["acktr lr=0.1", "acktr lr=0.2"]),
        ("a2c*, lr=0.2", ["a2c", "a2c hiddens=8,8", "acktr lr=0.2"]),
        (["hiddens=8,8", "acktr lr=0.1"], ["a2c hiddens=8,8", "acktr lr=0.1"]),
    ],
)
def test_methods_are_filtered_before_protocols_are_compared(methods, kept, tmp_path):
    for method in ("a2c", "a2c hiddens=8,8", "acktr lr=0.1", "acktr lr=0.2"):
        write_seeds(tmp_path, method, "pong", [1])
    write_run(tmp_path / "other", 1, alg="ppo", sticky=0.25)
    assert legend(plot(tmp_path, methods=methods)) == kept


def test_a_filter_or_a_keyword_that_fits_nothing_is_refused(tmp_path):
    with pytest.raises(BadInput, match="no method matches 'a3c': there are a2c"):
        plot(write_run(tmp_path, 1), methods="a3c")
    with pytest.raises(BadInput, match="Did you mean window"):
        plot(tmp_path, windows=3)


def test_no_two_of_a_hundred_methods_look_alike(tmp_path):
    looks = looks_of(range(100)).values()
    assert len({(look["color"], look["linestyle"], look["marker"]) for look in looks}) == 100
    for method in range(20):
        write_seeds(tmp_path, f"m{method}", "pong", [1, 2])
    (panel,) = panels(tmp_path)
    assert len({(line.get_color(), line.get_linestyle()) for line in panel.lines}) == 20
    assert not panel.collections  # twenty bands would hide them


def test_a_notebook_can_show_the_figure(tmp_path):
    assert plot(write_run(tmp_path, 1, 2))._repr_png_().startswith(b"\x89PNG")


def test_numbers_in_names_are_in_their_order(tmp_path):
    methods = ["a lr=1e-05", "a lr=0.001", "a nsteps=5", "a nsteps=20"]
    for method in methods:
        write_seeds(tmp_path, method, "pong", [1])
    assert legend(plot(tmp_path)) == methods


def test_a_picture_has_the_size_asked_for_and_a_row_for_each_y(tmp_path):
    for game in ("pong", "boxing", "qbert"):
        write_seeds(tmp_path, "a2c", game, [1, 2])
    figure = plot(tmp_path, y=["score", "value_loss"], size="6.5 X 3")
    assert figure.get_size_inches().tolist() == [6.5, 3]
    assert [panel.get_ylabel() for panel in figure.axes] == ["score"] * 3 + ["value_loss"] * 3
    assert figure.axes[0].get_subplotspec().get_geometry()[:2] == (2, 3)
    with pytest.raises(BadInput, match="inches"):
        plot(tmp_path, size="800x600")
