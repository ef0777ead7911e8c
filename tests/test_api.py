import re
import subprocess
import sys

import numpy as np
import pytest

from agent import api
from tests.helpers import ROOT


@pytest.mark.slow
def test_the_examples_in_the_docs(tmp_path):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    checks = (
        "assert len(result['scores']) == 10 and result['agent_steps'] == policy.agent_steps == 8192"
    )
    script = "\n".join([f"import sys; sys.path.insert(0, {str(ROOT)!r})", *examples, checks])
    out = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, text=True, timeout=400
    )
    assert "The run has finished" in out
    assert float(out.split()[-1]) >= 8  # the shortest possible game


def test_bad_input_is_an_exception(tmp_path):
    with pytest.raises(api.BadInput, match="Did you mean num_env"):
        api.train(num_envs=2)
    with pytest.raises(api.BadInput, match="holds no checkpoints"):
        api.evaluate(tmp_path)


def test_a_loaded_policy_checks_what_it_is_given(assault_run):
    policy = api.load_policy(assault_run)
    frames = np.zeros((3, 42, 42, 4), np.uint8)
    choice = policy.act(frames, greedy=True)
    assert choice.probabilities.sum(axis=1) == pytest.approx([1] * 3)
    assert choice.actions.tolist() == choice.probabilities.argmax(axis=1).tolist()
    for wrong in (frames[0], frames / 255):
        with pytest.raises(api.BadInput, match="expected a uint8 batch"):
            policy.act(wrong)
