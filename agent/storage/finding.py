"""Finding the checkpoint that a user means: a run's latest or best, or a pretrained agent."""

import dataclasses
import re
import statistics
from collections.abc import Callable
from pathlib import Path

from agent import plugins
from agent.config.resolve import load_plugins
from agent.config.schema import keyword
from agent.errors import BadInput
from agent.scores.best import BEST, Score
from agent.scores.stats import STOP_SCORE_EPISODES
from agent.storage.checkpoint import Checkpoint, expecting_valid
from agent.storage.container import (
    UnreadableCheckpoint,
)
from agent.storage.migrations import (
    best_among_checkpoints,
)
from agent.storage.segments import verify_segments

FOLDER, KEPT = "checkpoints", "kept"
WHICH = ("latest", "best")
_PRETRAINED, _PRETRAINED_PREFIX = Path(__file__).parent.parent / "pretrained", "pretrained:"
_NAME = re.compile(r"step-(\d+)\.safetensors")


def checkpoint_name(agent_steps: int) -> str:
    return f"step-{agent_steps:012d}.safetensors"


def list_checkpoints(folder: Path) -> list[Path]:
    """The checkpoint files in `folder`, newest first."""
    matches = (_NAME.fullmatch(path.name) for path in folder.glob("step-*"))
    numbered = sorted(((int(match[1]), match[0]) for match in matches if match), reverse=True)
    return [folder / name for _, name in numbered]


def newest_checkpoint(
    folder: Path, warn: Callable[[str], None], to_resume: bool = False
) -> Checkpoint | None:
    """The newest undamaged checkpoint. None if there are none, and an error if all are damaged."""
    problems: list[str] = []
    without_segments = 0  # counts intact checkpoints whose replay buffer files are damaged
    for path in list_checkpoints(folder):
        checkpoint = None
        try:
            checkpoint = Checkpoint.read(path)
            if to_resume:
                verify_segments(folder, checkpoint.segments)
        except UnreadableCheckpoint as error:
            problems.append(str(error))
            without_segments += checkpoint is not None
            if without_segments > 1:  # going further back would lose too much training
                raise BadInput(
                    f"{error} The run cannot be resumed without it, but its agent is intact: "
                    "start from that with --load_path and another --log_path."
                ) from None
            continue
        for problem in problems:
            warn(f"{problem} Using {path.name} instead.")
        return checkpoint
    if problems:
        raise BadInput(f"{problems[0]} No earlier checkpoint there is whole.")
    return None


def find_checkpoint(path: Path, warn: Callable[[str], None]) -> Checkpoint:
    """Read the latest checkpoint at `path`: a file, a run, its checkpoints/, or pretrained:GAME."""
    if str(path).startswith(_PRETRAINED_PREFIX):
        path = _pretrained(str(path).removeprefix(_PRETRAINED_PREFIX))
    try:
        if not path.exists():
            raise BadInput(f"there is no checkpoint or run directory at {path}.")
        if not path.is_dir():
            return Checkpoint.read(path)
        checkpoint = newest_checkpoint(path / FOLDER if (path / FOLDER).is_dir() else path, warn)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}.") from None
    if checkpoint is None:
        raise BadInput(f"{path} holds no checkpoints: give a run directory or a .safetensors file.")
    return checkpoint


def saved_best(latest: Checkpoint) -> Checkpoint | None:
    """The best agent, with its `score`, of the run whose newest checkpoint is `latest`."""
    if (path := latest.path.with_name(BEST)).exists():
        return Checkpoint.read(path)
    with expecting_valid(latest.path):
        if not (noted := best_among_checkpoints(latest.training or {})):
            return None
    steps, score = noted
    return dataclasses.replace(Checkpoint.read(path.with_name(checkpoint_name(steps))), score=score)


def _find_best(latest: Checkpoint) -> tuple[Checkpoint, Score]:
    """The saved best agent, or the latest if the run's last 20 episodes scored at least as high."""
    agents = [(best, best.score)] if (best := saved_best(latest)) and best.score else []
    with expecting_valid(latest.path):
        tally = latest.training and latest.training["tally"]
        if tally and tally["recent"] and tally["evaluated_steps"] != latest.agent_steps:
            mean = statistics.fmean(score for score, *_ in tally["recent"][-STOP_SCORE_EPISODES:])
            agents.insert(0, (latest, Score(mean)))  # first, so that it wins a tie
    if not agents:
        raise BadInput(f"{latest.path} has no best agent, because no episode had ended.")
    return max(agents, key=lambda each: each[1].mean)


def kept_agents(run: Path, warn: Callable[[str], None]) -> list[Path]:
    """The agents that --keep_every saved, oldest first, and then the run's latest checkpoint."""
    if not list_checkpoints(run / KEPT):
        raise BadInput(
            f"--which all needs a run that was trained with --keep_every: {run} was not."
        )
    latest = find_checkpoint(run, warn).path
    return [*(p for p in list_checkpoints(run / KEPT)[::-1] if p.name < latest.name), latest]


def pretrained_agents() -> dict[str, Path]:
    """The agents that come with the package, by the name of each game's ROM."""
    return {path.stem: path for path in sorted(_PRETRAINED.glob("*.safetensors"))}


def _pretrained(game: str) -> Path:
    agents = pretrained_agents()
    for name, path in agents.items():
        if keyword(game).replace("_", "") == name.replace("_", ""):
            return path
    raise BadInput(f"there is no pretrained {game[:60]!r}; there are {', '.join(agents)}.")


def choose_checkpoint(
    path: str,
    which: str,
    warn: Callable[[str], None],
    member: int | None = None,
    *,
    alg: str | None = None,
    network: str | None = None,
    allow_code_change: bool = False,
) -> tuple[Checkpoint, str]:
    """The latest or the best checkpoint at `path`, and a few words that say which it is.

    If the agent was trained with a user's own learner or network, pass its name as `alg` or
    `network`. That gives permission to import its code.
    """
    named = {"alg": alg, "network": network}
    load_plugins(named)
    checkpoint, words = _choose(path, which, warn)
    for flag, given in named.items():
        if given not in (None, own := getattr(checkpoint.config, flag)):
            raise BadInput(f"this agent's {flag} is {own}, not {given}.")
    plugins.require_named(
        "this agent", alg=checkpoint.config.alg, network=checkpoint.config.network
    )
    if not allow_code_change:
        checkpoint.check_code(checkpoint.config)
    return checkpoint if member is None else checkpoint.member(member), words


def _choose(path: str, which: str, warn: Callable[[str], None]) -> tuple[Checkpoint, str]:
    if which not in WHICH:
        raise BadInput(f"which = {which!r}: expected one of {', '.join(WHICH)}.")
    checkpoint = find_checkpoint(Path(path), warn)
    if not Path(path).is_dir():
        if which == "best":
            raise BadInput(f"--which best needs a run directory, and {path} is a single agent.")
        return checkpoint, "as named"
    if which == "latest":
        return checkpoint, "latest"
    checkpoint, best = _find_best(checkpoint)
    return checkpoint, f"best by {'evaluation' if best.evaluated else 'training'} score"
