import errno
import fcntl

import pytest

from agent.storage.finding import list_checkpoints
from tests.helpers import command_here, latest
from tests.study.studies import TINY_LINE

# Imported by the runs of a sweep, as their wrapper.
NO_LOCKS = """
import errno, fcntl

def refuse(*_):
    raise OSError(errno.ENOLCK, "No locks available")

fcntl.flock = refuse

def same(env):
    return env
"""


@pytest.mark.parametrize("command", ["train", pytest.param("sweep", marks=pytest.mark.slow)])
def test_a_folder_that_cannot_be_locked_needs_the_users_word(command, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    (tmp_path / f"no_locks_in_{command}.py").write_text(NO_LOCKS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(fcntl, "flock", refuse)
    line = [command, *TINY_LINE.split(), f"--wrapper=no_locks_in_{command}:same", "--log_path=runs"]
    result = command_here(*line)
    assert (result.returncode, "--allow_unlocked" in result.stderr) == (2, True)
    assert not list(tmp_path.rglob("*.safetensors"))

    result = command_here(*line, "--allow_unlocked")
    assert (result.returncode, result.stderr) == (0, "")
    (folder,) = tmp_path.rglob("checkpoints")
    assert latest(folder).agent_steps >= 300
    assert len(list_checkpoints(folder)) == (1 if command == "sweep" else 2)
