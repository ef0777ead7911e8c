import shutil
import subprocess

import pytest

from agent.analysis.results import report
from agent.errors import BadInput
from envs.scores import game_sets
from tests.analysis.folders import write_seeds


def table(folder, **flags):
    report(folder, out=folder / "table.tex", **flags)
    return [line for line in (folder / "table.tex").read_text().splitlines() if line[0] != "%"]


def test_one_table_with_bold_only_where_the_intervals_part(tmp_path):
    write_seeds(tmp_path, "a2c", "pong", [-20, -19, -18, -17, -16])
    write_seeds(tmp_path, "ppo", "pong", [10, 11, 12, 13, 14], alg="ppo")
    write_seeds(tmp_path, "a2c", "qbert", [1000, 2000, 3000, 4000, 5000])
    write_seeds(tmp_path, "ppo", "qbert", [1100, 2100, 3100, 4100, 5100], alg="ppo")
    lines = table(tmp_path, label="tab:mine", published=False)
    assert lines.count(r"\begin{table}") == 1
    assert r"\label{tab:mine}" in lines
    assert r"Pong & $-$18.0 $\pm$ 1.6 & \textbf{\boldmath 12.0 $\pm$ 1.6} \\" in lines
    assert r"Qbert & 3,000 $\pm$ 1,581 & 3,100 $\pm$ 1,581 \\" in lines
    assert len(lines[2]) < 250  # the caption


def test_published_agents_are_credited_and_never_take_the_bold(tmp_path):
    for game, best in {"pong": -10, "qbert": 600}.items():
        write_seeds(tmp_path, "a", game, range(-20, -15), steps=100_000)
        write_seeds(tmp_path, "b", game, range(best, best + 5), steps=100_000, alg="ppo")
    lines = table(tmp_path)
    assert r"Steps &  &  & 100k & 100k & 100k & 100k & 100k & 100k \\" in lines
    theirs = "Qbert & 164 & 13,455 & 1,153 & 854 & 669 & 4,217"
    assert rf"{theirs} & $-$18 $\pm$ 2 & \textbf{{\boldmath 602 $\pm$ 2}} \\" in lines
    assert "DER, DrQ, SPR (van Hasselt et al. 2019;" in lines[-2]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize(
    ("packages", "games", "settings"),
    [
        ("booktabs", "atari100k", {"steps": 100_000}),
        ("booktabs,graphicx", "atari57", {"steps": 50_000_000, "sticky": 0.25}),
        ("booktabs,graphicx", "atari57", {"steps": 10_000_000}),
    ],
)
def test_a_whole_benchmark_fits_a_page(packages, games, settings, tmp_path):
    for game in game_sets()[games]:
        write_seeds(tmp_path, "ours", game, [12_345], **settings)
    report(tmp_path, out=tmp_path / "table.tex")
    preamble = rf"\documentclass{{article}}\usepackage{{{packages}}}"
    (tmp_path / "paper.tex").write_text(preamble + r"\begin{document}\input{table}\end{document}")
    command = ["pdflatex", "-interaction=nonstopmode", "paper.tex"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert "Overfull" not in log
    assert "too large" not in log


def test_two_seeds_earn_no_bold_and_the_other_tables_come_on_request(tmp_path):
    write_seeds(tmp_path, "a2c", "pong", [-20, -19])
    write_seeds(tmp_path, "ppo", "pong", [10, 11], alg="ppo")
    assert "textbf" not in "".join(table(tmp_path))
    report(tmp_path, out=tmp_path / "all.tex", tables="all")
    assert r"\label{tab:scores-3}" in (tmp_path / "all.tex").read_text()
    with pytest.raises(BadInput, match="--label"):
        report(tmp_path, label=r"}\input{x")


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("\u03b3≥0.9", r"$\gamma$$\geq$0.9"),
        ("Q(λ) Δ", r"Q($\lambda$) $\Delta$"),
        ("5 \u00b5s, naïve", r"5 $\mu$s, na\"{i}ve"),
        ("快", "{[}U+5FEB]"),
    ],
)
def test_a_table_holds_only_characters_that_pdflatex_knows(name, written, tmp_path):
    write_seeds(tmp_path, "a2c", "pong", [1])
    report(f"{name}={tmp_path}", out=tmp_path / "table.tex", published=False)
    assert f"Game & {written} " in (tmp_path / "table.tex").read_text()
