import pytest

from agent.analysis.results import report
from agent.errors import BadInput
from tests.analysis.folders import write_seeds


def table(folder, **flags):
    report(folder, out=folder / "table.tex", **flags)
    return [line for line in (folder / "table.tex").read_text().splitlines() if line[0] != "%"]


def test_one_table_with_bold_only_where_the_intervals_part(tmp_path):
    write_seeds(tmp_path, "a2c", "pong", [-20, -19, -18, -17, -16])
    write_seeds(tmp_path, "ppo", "pong", [10, 11, 12, 13, 14], alg="ppo")
    write_seeds(tmp_path, "a2c", "qbert", [1000, 2000, 3000, 4000, 5000])
    write_seeds(tmp_path, "ppo", "qbert", [1100, 2100, 3100, 4100, 5100], alg="ppo")
    lines = table(tmp_path, label="tab:mine")
    assert lines.count(r"\begin{table}") == 1
    assert r"\label{tab:mine}" in lines
    assert r"Pong & $-$18.0 $\pm$ 1.6 & \textbf{\boldmath 12.0 $\pm$ 1.6} \\" in lines
    assert r"Qbert & 3,000 $\pm$ 1,581 & 3,100 $\pm$ 1,581 \\" in lines
    assert len(lines[2]) < 250  # the caption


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
    report(f"{name}={tmp_path}", out=tmp_path / "table.tex")
    assert f"Game & {written} " in (tmp_path / "table.tex").read_text()
