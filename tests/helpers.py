import contextlib
import csv
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from agent.backend.threads import ThreadPool
from agent.cli.main import main
from agent.config.files import parse_settings
from agent.config.learners import learner_of
from agent.config.resolve import resolve
from agent.processes import STOP_SIGNALS
from agent.signals import StopSignals
from agent.storage.finding import find_checkpoint
from agent.training.starting import read_request
from agent.training.trainer import train

ROOT = Path(__file__).parent.parent
ONE_THREAD = {"num_groups": 1, "workers": 1}  # on a toy task, hand-offs are most of the work
TIMING_COLUMNS = {"t", "fps", "time_elapsed", "kfac_seconds"}


def configure(**settings):
    return resolve(parse_settings(settings, "test"))


def request(config=None, **settings):
    return read_request(parse_settings(settings, "test"), config)


def build_policy(config, spaces):
    return learner_of(config).build_policy(config, spaces)


def learner_for(threads=1, **settings):
    config, spaces = configure(**settings)
    return learner_of(config)(config, spaces, ThreadPool(threads))


def train_here(path, callbacks=(), **settings):
    """Train in this process, which spares loading TensorFlow again. The workers are real."""
    return train(request(log_path=str(path), **settings), StopSignals(), callbacks)


def flags(**settings):
    return [f"--{name}={value}" for name, value in settings.items()]


def start(*arguments, environment=(), **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    variables = {k: v for k, v in os.environ.items() if not k.startswith("TF_")}
    return subprocess.Popen(
        [sys.executable, "-m", "agent", *map(str, arguments)],
        env=variables | {"PYTHONPATH": str(ROOT)} | dict(environment),
        **options,
    )


def finish(process, timeout=240):
    try:
        out, err = process.communicate(timeout=timeout)
    finally:
        process.kill()
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def command(*arguments, **options):
    return finish(start(*arguments, **options))


def command_here(*arguments):
    """`command` in this process, with its signal handlers and streams put back afterwards."""
    with contextlib.ExitStack() as undo:
        for number in STOP_SIGNALS:
            undo.callback(signal.signal, number, signal.getsignal(number))
        files = [undo.enter_context(tempfile.TemporaryFile("a+", 1)) for _ in range(2)]
        for descriptor, file in enumerate(files, 1):
            original = os.dup(descriptor)
            undo.callback(os.close, original)
            undo.callback(os.dup2, original, descriptor)
            os.dup2(file.fileno(), descriptor)
        with contextlib.redirect_stdout(files[0]), contextlib.redirect_stderr(files[1]):
            try:
                status = main(list(map(str, arguments)))
            except SystemExit as leaving:  # --help
                status = leaving.code
        out, err = (file.seek(0) or file.read() for file in files)
    return subprocess.CompletedProcess(arguments, status, out, err)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return result


def latest(path):
    return find_checkpoint(Path(path), warn=lambda _: None)


def rows(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(line for line in file if not line.startswith("#")))


def events(run):
    from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

    (path,) = (run / "tb").iterdir()
    return [
        (event.step, value.tag, repr(value.simple_value))
        for event in LegacyEventFileLoader(str(path)).Load()
        for value in event.summary.value
        if value.tag not in TIMING_COLUMNS
    ]


def outcome(run):
    """Everything about a run that must not depend on interruptions or on the workers."""
    tables = {
        name: [
            {k: v for k, v in row.items() if k not in TIMING_COLUMNS} for row in rows(run / name)
        ]
        for name in ("progress.csv", "0.monitor.csv")
    }
    return {"weights": latest(run).weights_sha256(), "events": events(run), **tables}


def snapshot(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}
