"""Train an agent. The same command on an unfinished run directory resumes it, exactly.

Settings are taken from the algorithm's published ones, then --preset, then --config, then flags.
The defaults shown are A2C's.
"""

import os
import shlex
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from agent.cli import baselines, evaluate
from agent.cli.flags import Parser, parse_flags
from agent.config.resolve import resolve
from agent.config.schema import Setting
from agent.config.settings import SETTINGS, Config
from agent.display.summaries import count, profile
from agent.display.terminal import say
from agent.ops.stopwatch import timed
from agent.training.continuation import named_plugins
from agent.training.run import Run, StopReason
from agent.training.signals import StopSignals
from agent.training.trainer import train
from envs.streams import forgive_closed_streams

CONFIG_FILE = Setting("a TOML file whose keys are these flags' names", name="config", path=True)


def run(arguments: Sequence[str]) -> int:
    started = time.perf_counter()
    declared = {"config": CONFIG_FILE, **SETTINGS, **baselines.FLAGS}
    flags = baselines.absorb(parse_flags(Parser("train", __doc__), declared, arguments))
    forgive_closed_streams()
    signals = StopSignals()
    signals.install()
    file = flags.pop("config", None)
    config, spaces = resolve(flags, Path(file) if file else None)
    if config.num_timesteps == 0 and config.load_path and config.play:  # baselines' way to watch
        return evaluate.run([*_evaluation_flags(config, config.load_path), "--view"])

    done = train(config, spaces, signals)
    if config.profile and done.trained:
        say(profile(timed, time.perf_counter() - started))
    if signals.received and done.stop_reason is StopReason.SIGNALLED:
        say(
            f"Stopped by {signals.received.name} and saved at step {done.steps:,}. "
            "The same command resumes the run."
        )
        return 128 + signals.received
    say(outcome(done))
    evaluation = _evaluation_flags(done.config, str(done.directory))
    say(f"To evaluate it:\n  {shlex.join([*_evaluate_command(), *evaluation])}")
    return evaluate.run([*evaluation, "--view"]) if config.play else 0


def outcome(done: Run) -> str:
    """In words, how a run ended, unless that was by a signal."""
    assert done.stop_reason
    verb, more = {
        StopReason.FINISHED: ("finished", "A larger --num_timesteps extends it."),
        StopReason.SCORE_REACHED: (f"finished: it reached the score {done.config.stop_score}", ""),
        StopReason.PAUSED: ("paused", "It goes on with a later --stop_after, or none."),
        StopReason.CALLBACK: ("been stopped by a callback", "It goes on without that callback."),
    }[done.stop_reason]
    text = f"The run {'has' if done.trained else 'had already'} {verb} at step {done.steps:,}, "
    text += f"after {done.seconds:,.0f} s of training."
    if done.scores:
        text += (
            f" Mean score of the last {count(len(done.scores), 'game')}: {done.mean_score:,.2f}."
        )
    return f"{text}\n{more}".strip()


def _evaluation_flags(config: Config, checkpoint: str) -> list[str]:
    checkpoint = os.path.join(".", checkpoint) if checkpoint.startswith("-") else checkpoint
    named = [word for name, part in named_plugins(config).items() for word in (f"--{name}", part)]
    return ["--checkpoint", checkpoint, *named]


def _evaluate_command() -> list[str]:
    """In the form in which this command was started."""
    program, python = Path(sys.argv[0]), sys.orig_argv[0]
    if program.name == "train.py":
        return [python, str(program.with_name("evaluate.py"))]
    if program.name == "atari-agent":
        on_path = str(program.parent) in os.get_exec_path()
        return [program.name if on_path else str(program), "evaluate"]
    return [python, "-m", "agent", "evaluate"]
