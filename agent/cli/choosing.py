"""Picking the checkpoint that `--checkpoint` and `--which` mean."""

from pathlib import Path

from agent.display.terminal import warn
from agent.runs.checkpoint import Checkpoint, find_best, find_checkpoint
from envs.errors import BadInput

CHECKPOINT_HELP = "a run directory, one file, or pretrained:GAME"
WHICH_HELP = "the checkpoint to take from a run directory"
WHICH = ("latest", "best")


def choose_checkpoint(path: str, which: str) -> tuple[Checkpoint, str]:
    """The checkpoint, and in words which one it is."""
    checkpoint = find_checkpoint(Path(path), warn)
    if not Path(path).is_dir():
        if which == "best":
            raise BadInput(f"--which best needs a run directory, and {path} is a single agent.")
        return checkpoint, "as named"
    if which == "latest":
        return checkpoint, "latest"
    checkpoint, best = find_best(checkpoint)
    return checkpoint, f"best by {'evaluation' if best.evaluated else 'training'} score"
