import shutil
from pathlib import Path

import pytest

from agent import api
from agent.analysis.results import report
from agent.errors import BadInput
from tests.analysis.folders import cells, write_evaluation, write_run


def evaluated(folder, **flags):
    return report(folder, score="evaluation", **flags)


def test_missing_and_old_evaluations_are_named(tmp_path):
    for seed in range(4):
        write_run(tmp_path / f"run{seed}", -21, seed=seed)
    with pytest.raises(BadInput, match="evaluate --checkpoint"):
        evaluated(tmp_path)
    write_evaluation(tmp_path / "run0", 3)
    write_evaluation(tmp_path / "run1", 5, agent_steps=950)
    write_evaluation(tmp_path / "run2", 7, agent_steps=100, which="best by training score")
    result = evaluated(tmp_path)
    assert (cells(result), cells(report(tmp_path))) == (
        {("Pong", "a2c"): (4, 2), ("Pong", "a2c (best checkpoint)"): (7, 1)},
        {("Pong", "a2c"): (-21, 4)},
    )
    missing, old = result.figures["warnings"]
    assert f"evaluation is missing: {tmp_path / 'run3'}." in missing
    assert f"older than its run's last step: {tmp_path / 'run1'} (step 950 of 1,000)." in old
    assert "last evaluation, over 3 episodes" in result.text
    assert "at the best checkpoint" in result.text


def test_it_is_the_evaluations_protocol_that_must_agree(tmp_path):
    for sticky in (0.0, 0.25):
        write_evaluation(
            write_run(tmp_path / str(sticky), sticky=sticky), 1, protocol={"sticky": 1}
        )
    result = evaluated(tmp_path, out=tmp_path / "r.html").figures  # no game ended in training
    assert result["methods"] == ["a2c sticky=0.0", "a2c sticky=0.25"]
    assert result["protocols"][0].startswith("sticky actions 1,")
    write_evaluation(tmp_path / "0.0", 1)
    with pytest.raises(BadInput, match=r"sticky is 0\.0 in"):
        evaluated(tmp_path)


@pytest.mark.parametrize(
    "text",
    ["", "[]", '{"mean": 1}', '{"mean": NaN}', '{"mean": 1, "agent_steps": 1, "protocol": 2}'],
)
def test_a_damaged_evaluation_is_refused(text, tmp_path):
    (write_run(tmp_path, 1) / "evaluation.json").write_text(text)
    with pytest.raises(BadInput, match="is not an evaluation"):
        evaluated(tmp_path)


def test_a_run_keeps_its_evaluation_and_a_quick_look_does_not_replace_it(tmp_path):
    run = shutil.copytree(Path(__file__).parent.parent / "fixtures/run_v1_ars", tmp_path / "run")
    printed = api.evaluate(checkpoint=run, episodes=3, which="best")
    assert not api.evaluate(checkpoint=run, episodes=2)["best"]
    (described,) = evaluated(run).figures["runs"]
    assert described["final_score"] == printed["mean"]
    assert described["evaluation"] == {"games": 3, "greedy": True, "of_best": True}
