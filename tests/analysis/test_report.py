import csv
import io
import json
import shutil
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

from agent.analysis import formats
from agent.analysis.grouping import group_runs, methods_of, protocols_of
from agent.analysis.report import build_report
from envs.errors import BadInput
from tests.analysis.folders import load, write_scores
from tests.helpers import command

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
    runs = load(*folders)
    return build_report(group_runs(runs), protocols_of(runs, mix))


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


def test_the_figures(study):
    report = json.loads(command("report", "--json", study).stdout)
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
    report = report_of(f"x={write_scores(tmp_path, 1, 2)}")
    report = json.loads(json.dumps(report).replace('"x"', json.dumps(SHOWN)))
    markdown = MarkdownIt("commonmark").enable("table").render(formats.as_markdown(report))
    for page in map(Page, (formats.as_html(report, b""), markdown)):
        assert SHOWN in page.texts
        assert page.tags.isdisjoint({"script", "a", "em"})
    assert {row["method"] for row in csv.DictReader(io.StringIO(formats.as_csv(report)))} == {
        f"'{SHOWN}"
    }
    assert r"\$\textbackslash{}input\{z\}\$ 50\% \& " in formats.as_latex(report)


def test_control_characters_in_a_folders_name_do_not_reach_the_terminal(tmp_path):
    assert report_of(write_scores(tmp_path / "a\x1b[2Jb", 1))["methods"] == ["a\ufffd[2Jb"]


def test_the_html_page_is_self_contained(study, tmp_path):
    assert command("report", study, "--out", tmp_path / "new/r.html").returncode == 0
    (link,) = Page((tmp_path / "new/r.html").read_text()).links
    assert link.startswith("data:image/svg+xml;base64,")
    assert len(link) > 10_000


def test_foreign_folders_are_named_without_game_or_seed_and_kept_apart_from_ours(
    assault_run, tmp_path
):
    for name in ("ppo_lr0.001", "ppo_lr0.0003", "a2c_seed0_Pong", "a2c_seed1_Pong"):
        write_scores(tmp_path / name, 1)
    methods = report_of(tmp_path, assault_run, mix=True)["methods"]
    assert methods == ["a2c", "a2c (other trainer)", "ppo_lr0.0003", "ppo_lr0.001"]


def test_an_unfinished_seed_is_pointed_out(tmp_path):
    for seed, steps in enumerate((1000, 400)):
        (write_scores(tmp_path / f"m_{seed}", 1) / "progress.csv").write_text(f"steps\n{steps}\n")
    assert "perhaps unfinished, are averaged: m on Pong" in formats.as_text(report_of(tmp_path))
