"""Real processes and real signals. Whatever happens, the run ends as the undisturbed one does."""

import contextlib
import fcntl
import os
import pty
import resource
import signal
import sys
import time

import psutil
import pytest

from agent.errors import RunFailure
from agent.processes import STOP_SIGNALS
from agent.storage.logs import steps_logged
from tests.helpers import command, finish, flags, latest, outcome, start, train_here, wait_for

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="uses prlimit")]

SETTINGS = {"env": "CartPole-v1", "num_timesteps": 8000, "log_interval": 1, "workers": 2}
# Its workers are another kind, and without TensorFlow it starts in a fraction of the time.
SEARCH = SETTINGS | {"alg": "ars", "directions": 2, "max_frames": 100, "num_timesteps": 40_000}


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    return resumed(tmp_path_factory.mktemp("undisturbed"))


@pytest.fixture(scope="module")
def undisturbed_search(tmp_path_factory):
    return resumed(tmp_path_factory.mktemp("search"), SEARCH)


@contextlib.contextmanager
def training(run, options=(), **settings):
    """A run in a process group of its own, a few updates in."""
    arguments = flags(log_path=run, **SETTINGS | settings)
    process = start("train", *arguments, start_new_session=True, **dict(options))
    try:
        wait_for(lambda: logged(run) > 5 or process.poll() is not None)
        yield process
    finally:
        process.kill()
        process.wait()


def logged(run):
    return (run / "progress.csv").read_text().count("\n") if (run / "progress.csv").exists() else 0


def workers(process):
    return psutil.Process(process.pid).children()


def gone(processes):
    def alive(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    return not any(map(alive, processes))


def resumed(run, settings=SETTINGS):
    train_here(run, **settings)
    return outcome(run)


@pytest.mark.parametrize(
    ("number", "send", "settings"),
    [
        (signal.SIGINT, os.killpg, SETTINGS),
        (signal.SIGTERM, os.kill, SETTINGS),
        *((number, send, SEARCH) for number in STOP_SIGNALS for send in (os.kill, os.killpg)),
    ],
)
def test_a_signal_saves_and_exits_with_one_message(number, send, settings, tmp_path, request):
    undisturbed = request.getfixturevalue("undisturbed" + "_search" * (settings is SEARCH))
    with training(tmp_path, **settings) as process:
        children = workers(process)
        send(process.pid, number)
        result = finish(process)
    steps = latest(tmp_path).agent_steps
    assert (result.returncode, result.stderr) == (128 + number, "")
    assert result.stdout.count(f"Stopped by {number.name} and saved at step {steps:,}") == 1
    assert steps == steps_logged(tmp_path)
    assert gone(children)
    assert resumed(tmp_path, settings) == undisturbed


def test_a_second_ctrl_c_leaves_at_once(tmp_path):
    with training(tmp_path, worker_timeout=3600) as process:
        children = workers(process)
        children[0].suspend()  # so that the update cannot finish
        for _ in range(2):
            time.sleep(0.5)
            assert process.poll() is None
            process.send_signal(signal.SIGINT)
        result = finish(process, timeout=30)
    assert (result.returncode, result.stderr) == (130, "Stopped at once by SIGINT.\n")
    wait_for(lambda: gone(children))


def test_a_signal_during_start_up_leaves_nothing(tmp_path):
    process = start("train", *flags(log_path=tmp_path / "run", **SETTINGS))
    wait_for(lambda: workers(process))
    process.terminate()
    result = finish(process)
    assert (result.returncode, result.stderr) == (143, "Stopped at once by SIGTERM.\n")
    assert not (tmp_path / "run").exists()


def test_sigkill_in_mid_write(tmp_path, undisturbed):
    partial = tmp_path / "checkpoints/.step-000000001600.safetensors.partial"
    partial.parent.mkdir()
    os.mkfifo(partial)  # holds the writer still, part of the way through
    segments = set(os.listdir("/dev/shm"))
    pipe = os.open(partial, os.O_RDWR)
    fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 4096)
    with training(tmp_path, save_interval=10) as process:
        beginning, children = os.read(pipe, 1000), workers(process)
        process.kill()
    os.close(pipe)
    partial.unlink()
    partial.write_bytes(beginning)
    wait_for(lambda: gone(children))
    assert set(os.listdir("/dev/shm")) <= segments
    assert latest(tmp_path).agent_steps == 800
    assert resumed(tmp_path) == undisturbed  # past the dead process's lock, too
    assert not partial.exists()


def test_a_second_process_is_refused(tmp_path):
    with training(tmp_path, **SEARCH) as process:
        process.send_signal(signal.SIGSTOP)
        result = command("train", *flags(log_path=tmp_path, **SEARCH))
    assert result.returncode == 2
    assert "in use by another running process" in result.stderr


@pytest.mark.parametrize("victim", ["checkpoint", "log"])
def test_a_full_disk(victim, tmp_path, undisturbed):
    if victim == "checkpoint":
        (tmp_path / "checkpoints").mkdir()
        (tmp_path / "checkpoints/.step-000000004000.safetensors.partial").symlink_to("/dev/full")
    with training(tmp_path, save_interval=50) as process:
        if victim == "log":
            resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (1000, 1000))
        result = finish(process)
    assert result.returncode == 1
    assert result.stderr.count("\n") == 1
    assert "is full" in result.stderr
    assert resumed(tmp_path) == undisturbed


@pytest.mark.parametrize("open_pair", [os.pipe, pty.openpty])
def test_a_closed_pipe_or_terminal_does_not_cost_the_run(open_pair, tmp_path, undisturbed_search):
    ours, theirs = open_pair()
    with training(tmp_path, {"stdout": theirs, "stderr": theirs}, **SEARCH) as process:
        os.close(ours)
        os.close(theirs)
        assert process.wait(240) == 0
    assert outcome(tmp_path) == undisturbed_search


@pytest.mark.parametrize(
    ("number", "message"), [(signal.SIGKILL, "died (signal 9)"), (signal.SIGSTOP, "no answer")]
)
def test_a_dead_or_hung_worker_is_recovered_from(number, message, tmp_path, undisturbed):
    with training(tmp_path, worker_timeout=3, save_interval=4) as process:
        children = workers(process)
        children[1].send_signal(number)
        result = finish(process)
    assert result.returncode == 0
    assert message in result.stderr
    assert gone(children)
    assert outcome(tmp_path) == undisturbed


def test_a_dead_worker_of_random_search_is_recovered_from(tmp_path, undisturbed_search):
    with training(tmp_path, save_interval=4, **SEARCH) as process:
        workers(process)[1].kill()
        result = finish(process)
    assert (result.returncode, "died (signal 9)" in result.stderr) == (0, True)
    assert outcome(tmp_path) == undisturbed_search


def test_a_suspended_job_is_not_a_hang(tmp_path):
    with training(tmp_path, worker_timeout=2, **SEARCH) as process:
        os.killpg(process.pid, signal.SIGSTOP)
        time.sleep(4)
        os.killpg(process.pid, signal.SIGCONT)
        result = finish(process)
    assert (result.returncode, result.stderr) == (0, "")


def test_recoveries_are_bounded(tmp_path):
    result = command("train", *flags(log_path=tmp_path, env="tests.odd_envs:Raising-v0"))
    assert result.returncode == 1
    assert result.stderr.count("recovering") == 3
    assert result.stderr.endswith("the joystick fell off; giving up after 3 recoveries.\n")


@pytest.mark.parametrize("alg", ["a2c", "acktr", "ppo"])
def test_a_loss_that_is_not_finite_stops_the_run_and_names_the_step(alg, tmp_path):
    settings = {"env": "tests.odd_envs:LateHuge-v0", "num_env": 4, "nsteps": 5, "save_interval": 1}
    with pytest.raises(RunFailure, match="training diverged at step 220: the loss is not finite"):
        train_here(tmp_path, alg=alg, **settings)
    assert latest(tmp_path).agent_steps == 200


@pytest.mark.parametrize("learner", [{"alg": "ars", "workers": 1}, {"num_env": 2}], ids=str)
def test_a_reward_that_is_not_finite_is_named_at_once(learner, tmp_path):
    with pytest.raises(RunFailure, match=r"^the environment gave a reward of nan"):
        train_here(tmp_path, env="tests.odd_envs:LateNan-v0", **learner)
    assert "nan" not in (tmp_path / "0.monitor.csv").read_text()


def test_a_game_that_prints_to_a_closed_pipe_does_not_cost_the_run(tmp_path):
    ours, theirs = os.pipe()
    os.close(ours)
    arguments = flags(log_path=tmp_path, env="tests.odd_envs:Chatty-v0", num_timesteps=160)
    assert start("train", *arguments, stdout=theirs, stderr=theirs).wait(240) == 0
    os.close(theirs)
