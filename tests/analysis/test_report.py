import csv
import io
import json
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

from agent.analysis import formats, results
from agent.analysis.grouping import group_runs, methods_of
from agent.analysis.latex import as_latex
from agent.cli.main import main
from agent.errors import BadInput
from tests.analysis.folders import SB3, load, write_events, write_run, write_scores, write_seeds

SHOWN = '=cmd|<script>alert(1)</script> [x](y) *b* $\\input{z}$ 50% & "q"'


@pytest.fixture
def study(tmp_path):
    scores = {
        "a": {"Pong": (14.6, -20.7), "Boxing": (12.1, 12.1)},
        "b": {"Pong": (-20.7, -20.7), "Boxing": (0.1, 6.1)},
    }
    for method, games in scores.items():
        for game, seeds in games.items():
            for seed, score in enumerate(seeds):
                write_scores(
                    tmp_path / f"logs/{method}_{game.lower()}_{seed}", score, env=f"{game}-v4"
                )
    write_scores(tmp_path / "logs/a/QbertNoFrameskip-v4_1", 500, env="QbertNoFrameskip-v4")
    return tmp_path / "logs"


def report_of(*folders, mix=False):
    return results.report(*folders, mix_protocols=mix).figures


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.texts, self.links = set(), [], []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.texts.append(text)


def test_the_figures(study, capsys):
    assert main(["report", "--json", str(study)]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["methods"], report["aggregated_games"]) == (["a", "b"], ["Boxing", "Pong"])
    assert {"path", "game", "games_played", "final_score"} < set(report["runs"][0])
    cell = next(c for c in report["table"] if (c["game"], c["method"]) == ("Pong", "a"))
    assert [cell[k] for k in ("runs", "mean", "human_normalized")] == pytest.approx([2, -3.05, 0.5])
    values = {name: each["value"] for name, each in report["aggregates"]["a"].items()}
    assert values == pytest.approx({"median": 0.75, "iqm": 1, "mean": 0.75})
    assert report["aggregates"]["a"]["mean"]["ci95"] == pytest.approx([0.5, 1])
    assert report["probability_of_improvement"][0]["value"] == 0.875
    text = formats.as_text(report)
    for words in (
        "-3.05 ± 24.96 (2)",
        "0.750 [0.500, 1.000]",
        "no sticky actions",
        "reference: Qbert",
    ):
        assert words in text


def test_different_protocols_are_pooled_only_on_request(study):
    write_scores(study / "a_sticky", 1, env="ALE/Pong-v5")
    with pytest.raises(BadInput, match=r"(?s)sticky is .*--mix_protocols"):
        report_of(study)
    assert "Pooled over different protocols" in formats.as_text(report_of(study, mix=True))


def test_runs_with_other_settings_are_not_taken_for_seeds(assault_run, tmp_path):
    for name, old, new in (("x", "", ""), ("y", "seed = 0", "seed = 1"), ("z", "0.0007", "0.5")):
        config = shutil.copytree(assault_run, tmp_path / name) / "config.toml"
        config.write_text(config.read_text().replace(old, new))
    groups = group_runs(load(tmp_path))
    assert methods_of(groups) == ["a2c lr=0.0007", "a2c lr=0.5"]
    assert len(groups["Assault"]["a2c lr=0.0007"]) == 2


def test_names_stay_text_in_every_format(tmp_path):
    write_run(tmp_path / "a", 1, method=SHOWN, network=SHOWN)
    write_run(tmp_path / "b", 0, method="b", network="cnn")
    report = results.report(tmp_path, title=SHOWN).figures
    markdown = MarkdownIt("commonmark").enable("table").render(formats.as_markdown(report))
    for page in map(Page, (formats.as_html(report, []), markdown)):
        assert SHOWN in page.texts
        assert page.tags.isdisjoint({"script", "a", "em"})
    assert {row["method"] for row in csv.DictReader(io.StringIO(formats.as_csv(report)))} == {
        "Random*",
        "Human*",
        f"'{SHOWN}",
        "b",
    }
    assert r"\$\textbackslash{}input\{z\}\$ 50\% \& " in as_latex(report, "x", everything=True)


def test_control_characters_in_a_folders_name_do_not_reach_the_terminal(tmp_path):
    assert report_of(write_scores(tmp_path / "a\x1b[2Jb", 1))["methods"] == ["a\ufffd[2Jb"]


def test_the_html_page_is_self_contained_and_in_order(tmp_path):
    write_seeds(tmp_path, "a", "pong", [1, 2], lr=0.1)
    write_seeds(tmp_path, "b", "pong", [3, 4], lr=0.2)
    report = results.report(tmp_path, out=tmp_path / "new/r.html", title="Rates")
    page = Page((tmp_path / "new/r.html").read_text())
    assert [link[:26] for link in page.links] == ["data:image/svg+xml;base64,"] * 3
    assert min(map(len, page.links)) > 10_000
    order = ["Rates", report.verdict, "Learning curves", "Interval estimates"]
    order += ["Performance profiles", "Human-normalised score", "Settings that differ", "Caveats"]
    assert sorted(order, key=page.texts.index) == order
    assert report.figures["settings"] == {"lr": {"a": "0.1", "b": "0.2"}}
    assert "3.50 ± 0.71 (2)" in Page(report._repr_html_()).texts
    assert "3.50 ± 0.71 (2)" in str(report)


def test_a_page_draws_against_time_if_the_unit_of_lengths_is_unknown(tmp_path):
    results.report(write_scores(tmp_path, 1, 2, heading=SB3), out=tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert ("drawn against time" in page, page.count("<img")) == (True, 3)


def test_a_figure_near_zero_has_no_sign(tmp_path):
    write_scores(tmp_path / "a", -20.701)
    write_scores(tmp_path / "a_boxing", -0.001, env="Boxing-v4")
    text = results.report(tmp_path).text
    assert ("-0.00 " not in text, "-0.000" not in text, " 0.00 (1)" in text) == (True, True, True)


def test_plug_ins_and_unknown_settings_are_text(tmp_path):
    """A fresh process, so that its imports can be seen."""
    (tmp_path / "mine.py").write_text("raise SystemExit('imported')")
    parts = {"env": "mine:Maze-v0", "alg": "mine:Learner", "wrapper": "mine:shaped"}
    for depth in (1, 2):
        write_run(tmp_path / f"runs/{depth}", depth, **parts, depth=depth, widths=[8, 8])
    write_scores(tmp_path / "runs/theirs", 1, env="mine:Maze-v0")
    write_events(tmp_path / "runs/Pong-v4/events", [("rollout/ep_rew_mean", 1, 1)])
    script = (
        "import sys; from agent.cli.main import main; sys.path.append(sys.argv[1]);"
        "main(['report', sys.argv[1], '--json']); assert 'tensorflow' not in sys.modules"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path])
    methods = ["events", "mine:Learner depth=1", "mine:Learner depth=2", "theirs"]
    assert json.loads(printed)["methods"] == methods


@pytest.mark.parametrize("setting", ["mode", "difficulty"])
def test_mode_and_difficulty_are_of_the_protocol(setting, tmp_path):
    write_run(tmp_path / "a", 1)
    other = results.report(write_run(tmp_path / "b", 2, **{setting: 1}))
    assert f"{setting} 1" in other.figures["protocols"][0]
    assert other.table[0]["human_normalized"] is None
    with pytest.raises(BadInput, match=f"{setting} is the default in .* and 1 in"):
        results.report(tmp_path)


def test_foreign_folders_are_named_without_game_or_seed_and_kept_apart_from_ours(
    assault_run, tmp_path
):
    for name in ("ppo_lr0.001", "ppo_lr0.0003", "a2c_seed0_Pong", "a2c_seed1_Pong"):
        write_scores(tmp_path / name, 1)
    methods = report_of(tmp_path, assault_run, mix=True)["methods"]
    assert methods == ["a2c", "a2c (other trainer)", "ppo_lr0.0003", "ppo_lr0.001"]
