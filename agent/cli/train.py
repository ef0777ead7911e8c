"""Train an agent. The same command on an unfinished run directory resumes it, exactly.

A setting takes its value from the last of these that has one: the algorithm's published settings,
--preset, the agent of --load_path, --config, and the flags.
The defaults shown are A2C's.
"""

import itertools
import os
import shlex
import sys
import textwrap
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from agent.backend.stopwatch import timed
from agent.cli import baselines, evaluate
from agent.cli.flags import DRY_RUN, Parser, parse_flags
from agent.config.files import preset_names
from agent.config.learners import settings_for
from agent.config.resolve import load_plugins
from agent.config.schema import Setting, as_text
from agent.config.settings import Config
from agent.display.summaries import count, profile
from agent.display.terminal import say
from agent.signals import StopSignals
from agent.storage.directory import safe_name
from agent.streams import forgive_closed_streams
from agent.training.callbacks.progress import has_unfinished, standing
from agent.training.continuation import named_plugins
from agent.training.run import Run, StopReason
from agent.training.starting import new_run, read_request
from agent.training.trainer import train

CONFIG_FILE = Setting("a TOML file whose keys are these flags' names", name="config", path=True)
_FURTHER_MINUTES = 10
_STEP_LIMITS = ("num_timesteps", "stop_after")  # either would stand in the way of more minutes
_HELP = """\
usage: atari-agent train [flags]      The same command resumes an unfinished run, exactly.

  atari-agent train --env Pong --preset fast              a good agent in minutes on a CPU
  atari-agent train --env Frostbite --preset best         our highest scores, on hard games too
  atari-agent train --env Breakout --alg acktr --seed 1   a learner's published settings
  atari-agent train --env CartPole-v1 --network mine:net  your own network, from mine.py

  --env GAME          an Atari game (see `atari-agent games`) or a Gymnasium id [Pong]
  --alg NAME          a2c, acktr, ppo, dqn, rainbow, q_lambda, feudal, meta, ars, module:name [a2c]
  --preset NAME       a set of settings, from those below
  --config FILE       a TOML file whose keys are the flags' names
  --num_timesteps N   the budget in agent steps, such as 1e6
  --minutes N         or a budget in minutes; on a finished run, N more minutes
  --seed N            seeds the environments and all random numbers [0]
  --log_path DIR      the run directory [runs/GAME-METHOD-SEED]
  --view              watch the agent play, beside its learning curve
  --dry_run           check the settings, and estimate the time, memory and disk
  --helpfull          list every flag, including those of your own --alg

Presets (a learner's name gives its published settings; the others are ours):"""


def run(arguments: Sequence[str]) -> int:
    started = time.perf_counter()
    if {"-h", "--help"} & set(arguments):
        print(_HELP, textwrap.indent(textwrap.fill(", ".join(preset_names()), 84), "  "), sep="\n")
        return 0
    arguments = ["--help" if word == "--helpfull" else word for word in arguments]
    own = {"config": CONFIG_FILE, "dry_run": DRY_RUN}
    declared = own | training_settings(arguments) | baselines.FLAGS
    flags = baselines.absorb(parse_flags(Parser("train", __doc__), declared, arguments))
    forgive_closed_streams()
    signals = StopSignals()
    signals.install()
    file, dry_run = flags.pop("config", None), flags.pop("dry_run", False)
    request = read_request(flags, Path(file) if file else None)
    typed, command_flags = request.typed, ({"config": file} if file else {}) | flags
    if dry_run:
        from agent.study.dry_run import dry_run_of_train

        return dry_run_of_train(command_flags, request, signals)
    if typed.get("num_timesteps") == 0 and "load_path" in typed and typed.get("play"):
        # `--num_timesteps 0 --load_path X --play` is how openai/baselines shows a saved agent.
        config = new_run(request).config
        return evaluate.run([*_evaluation_flags(config, typed["load_path"]), "--view"])

    done = train(request, signals)
    config = done.config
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
    say(next_commands(done, command_flags))
    if config.evaluate and (status := evaluate.run(evaluation)):
        return status
    return evaluate.run([*evaluation, "--view"]) if config.play else 0


def training_settings(arguments: Sequence[str]) -> dict[str, Setting]:
    """All settings of `train`. If --alg names a user's learner, imports it to add its settings."""
    words = [part for word in arguments for part in word.split("=", 1)]
    algs = [value for flag, value in itertools.pairwise(words) if flag == "--alg"]
    load_plugins({"alg": ",".join(algs)})
    return settings_for(name for listed in algs for name in listed.split(","))


def outcome(done: Run) -> str:
    """The closing message of a run that was not stopped by a signal."""
    assert done.stop_reason
    verb, more = {
        StopReason.FINISHED: ("finished", ""),
        StopReason.SCORE_REACHED: (f"finished: it reached the score {done.config.stop_score}", ""),
        StopReason.PAUSED: ("paused", "To resume, raise --stop_after or leave it out."),
        StopReason.CALLBACK: ("been stopped by a callback", "To resume, leave that callback out."),
    }[done.stop_reason]
    text = f"The run {'has' if done.trained else 'had already'} {verb} at step {done.steps:,}, "
    text += f"after {done.seconds:,.0f} s of training."
    stats = done.stats
    if by_game := stats.mean_by_game:
        scores = ", ".join(f"{game} {mean:,.2f}" for game, mean in by_game.items())
        text += f" Mean scores of up to 100 last episodes: {scores}."
    elif done.scores:
        episodes = count(stats.current_episodes, "episode")
        text += f" Score over the last {episodes}: {stats.current_score:,.1f}."
        text += f" That is {words}." if (words := standing(done)) else ""
    elif has_unfinished(done):
        text += " No episode has ended yet. The unfinished ones have scored "
        text += f"{stats.unfinished_score:z,.1f} on average."
    return f"{text}\n{more}".strip()


def next_commands(done: Run, flags: Mapping[str, Any]) -> str:
    """Commands to paste, for what to do with the agent. `flags` are those of this command."""
    agent = _evaluation_flags(done.config, str(done.directory))
    commands = {
        "evaluate it": [*_command("evaluate"), *agent],
        "watch it": [*_command("evaluate"), *agent, "--view"],
        "share it": [*_command("export"), *agent, "--out", _unused_name(done.config.game_title)],
    }
    if done.stop_reason is StopReason.FINISHED and not done.config.step_limit:
        again = {"minutes": _FURTHER_MINUTES, **flags}
        again = {name: again[name] for name in (*flags, "minutes") if name not in _STEP_LIMITS}
        words = [word for name, value in again.items() for word in _as_words(name, value)]
        commands["train it more"] = [*_command("train"), *words]
    return "\n".join(f"To {aim + ':':<15}{shlex.join(words)}" for aim, words in commands.items())


def _as_words(name: str, value: object) -> list[str]:
    text = f"{value:g}" if name == "minutes" else as_text(value)
    if value is True:
        return [f"--{name}"]
    return [f"--{name}={text}"] if text.startswith("-") else [f"--{name}", text]


def _unused_name(game: str) -> str:
    """A name for the agent's file that is free, since `export` replaces no agent."""
    endings = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    names = (f"{safe_name(game)}{ending}.safetensors" for ending in endings)
    return next(name for name in names if not os.path.lexists(name))


def _evaluation_flags(config: Config, checkpoint: str) -> list[str]:
    checkpoint = os.path.join(".", checkpoint) if checkpoint.startswith("-") else checkpoint
    named = [word for name, part in named_plugins(config).items() for word in (f"--{name}", part)]
    return ["--checkpoint", checkpoint, *named]


def _command(name: str) -> list[str]:
    """The command `name`, in the same form as this one: atari-agent, a script or python -m."""
    program, python = Path(sys.argv[0]), sys.orig_argv[0]
    if program.name == "atari-agent":
        on_path = str(program.parent) in os.get_exec_path()
        return [program.name if on_path else str(program), name]
    if program.name != "train.py":
        return [python, "-m", "agent", name]
    if (script := program.with_name(f"{name}.py")).exists():
        return [python, str(script)]
    # From another folder, Python has to be told where the checkout is.
    elsewhere = [] if program.parent.samefile(".") else ["env", f"PYTHONPATH={program.parent}"]
    return [*elsewhere, python, "-m", "agent", name]
