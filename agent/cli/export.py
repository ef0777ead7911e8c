"""Write a policy that runs without this project: frames in, action probabilities and value out."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from agent.cli.flags import Parser, parse_flags
from agent.config.schema import setting, settings_of
from agent.display.terminal import warn
from agent.export.metadata import wrappers_left_out
from agent.storage.atomic import check_output, replacing
from agent.storage.checkpoint import WHICH, choose_checkpoint, expecting_valid
from agent.training.backend import start_tensorflow
from agent.training.fine_tuning import of_one_game
from envs.errors import BadInput


@dataclass(frozen=True)
class Options:
    checkpoint: str | None = setting(
        None, "a run directory, one file, or pretrained:GAME", path=True
    )
    which: str = setting("latest", "the checkpoint to take from a run directory", choices=WHICH)
    member: int | None = setting(
        None, "of a population, this member instead of its leader", 0, 1000
    )
    network: str | None = setting(None, "the agent's network again, if it is a module:name")
    alg: str | None = setting(None, "its learner again, if it is a module:name")
    env: str | None = setting(None, "of an agent that plays several games, the one to export")
    out: str | None = setting(None, "NAME.onnx, or a new directory for a SavedModel", path=True)


def run(arguments: Sequence[str]) -> int:
    options = Options(**parse_flags(Parser("export", __doc__), settings_of(Options), arguments))
    if not options.checkpoint or not options.out:
        raise BadInput("give --checkpoint RUN_OR_FILE, and --out NAME.onnx or --out DIRECTORY.")
    out = Path(options.out)
    check_output(out)
    onnx = out.suffix.lower() == ".onnx"
    if not onnx and out.exists():
        raise BadInput(f"{out} exists. Name an .onnx file, or a new directory for a SavedModel.")
    checkpoint, which = choose_checkpoint(
        options.checkpoint,
        options.which,
        warn,
        options.member,
        alg=options.alg,
        network=options.network,
    )
    checkpoint = of_one_game(checkpoint, options.env)
    if onnx:
        try:
            from agent.export.onnx_model import write_onnx
        except ImportError as error:
            raise BadInput(f"{error}. ONNX needs the extra `export`: pip install onnx") from None
        with replacing(out) as draft, expecting_valid(checkpoint.path):
            write_onnx(checkpoint, draft)
    else:
        start_tensorflow("cpu", threads=1, groups=1)
        from agent.export.saved_model import write_saved_model

        with replacing(out) as draft, expecting_valid(checkpoint.path):
            write_saved_model(checkpoint, draft)
    print(f"Wrote {out} ({'ONNX' if onnx else 'SavedModel'}) from {checkpoint.path} ({which}).")
    if lacking := wrappers_left_out(checkpoint):
        names = ", ".join(lacking["names"] or lacking["state"])
        warn(
            f"the model lacks the game's wrappers ({names}). Apply them before it, as "
            "api.make_env does; their state is in its metadata, as wrappers_left_out."
        )
    return 0
