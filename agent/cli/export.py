"""Write a policy that runs without this project, or a small file that holds one agent."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from agent.backend.lazy import start_tensorflow
from agent.cli.flags import Parser, parse_flags
from agent.config.schema import setting, settings_of
from agent.errors import BadInput
from agent.export.metadata import wrappers_left_out
from agent.export.normalizer import (
    NORMALIZE_OBSERVATION,
    NORMALIZE_REWARD,
    find_normalizer,
    has_normalizer,
)
from agent.messages import warn
from agent.playing.transfer import of_one_game
from agent.storage.atomic import check_output, replacing
from agent.storage.checkpoint import WHICH, Checkpoint, choose_checkpoint, expecting_valid
from envs.protocol import split_list

_FORMATS = "NAME.onnx, NAME.safetensors, or a new directory for a SavedModel"
_OTHER_FORMATS = (".ckpt", ".h5", ".keras", ".npz", ".pb", ".pkl", ".pt", ".pth", ".tflite", ".zip")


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
    env: str | None = setting(None, "one of the agent's several games; or its module:name again")
    wrapper: str | None = setting(None, "its wrappers again, if they normalise observations")
    allow_code_change: bool = setting(
        False, "go on although the code of one of its plug-ins has changed"
    )
    out: str | None = setting(None, _FORMATS, path=True)


def run(arguments: Sequence[str]) -> int:
    options = Options(**parse_flags(Parser("export", __doc__), settings_of(Options), arguments))
    if not options.checkpoint or not options.out:
        raise BadInput(f"give --checkpoint RUN_OR_FILE, and as --out {_FORMATS}.")
    out = Path(options.out)
    check_output(out)
    kind = {".onnx": "ONNX", ".safetensors": "agent"}.get(out.suffix.lower(), "SavedModel")
    if out.suffix.lower() in _OTHER_FORMATS:
        raise BadInput(f"`export` writes no {out.suffix} files. Give as --out {_FORMATS}.")
    if kind != "ONNX" and out.exists():
        raise BadInput(f"{out} exists, and only an .onnx file is replaced: give another --out.")
    checkpoint, which = choose_checkpoint(
        options.checkpoint,
        options.which,
        warn,
        options.member,
        alg=options.alg,
        network=options.network,
        allow_code_change=options.allow_code_change,
    )
    if options.wrapper and split_list(options.wrapper) != checkpoint.config.game_spec().wrappers:
        raise BadInput(
            f"this agent's wrapper is {checkpoint.config.wrapper}, not {options.wrapper}."
        )
    if options.env or kind != "agent":
        checkpoint = of_one_game(checkpoint, options.env)
    if kind == "agent":
        out.parent.mkdir(parents=True, exist_ok=True)
        replace(checkpoint, path=out, training=None).write()
    else:
        _check_game_is_named(checkpoint, options)
        _write_model(checkpoint, out, onnx=kind == "ONNX")
    print(f"Wrote {out} ({kind}) from {checkpoint.path} ({which}).")
    return 0


def _check_game_is_named(checkpoint: Checkpoint, options: Options) -> None:
    """Finding a normaliser runs the game's code, which a file alone may not ask for."""
    for key, name in checkpoint.config.game_plugins().items():
        standard = set(split_list(name)) <= {NORMALIZE_OBSERVATION, NORMALIZE_REWARD}
        if has_normalizer(checkpoint) and not (standard or getattr(options, key)):
            raise BadInput(
                f"to put this agent's observation statistics in the model, `export` must run "
                f"{name!r}. If you trust it, name it with --{key} as well."
            )


def _write_model(checkpoint: Checkpoint, out: Path, onnx: bool) -> None:
    if onnx:
        try:
            from agent.export.onnx_model import write_onnx as write
        except ImportError as error:
            raise BadInput(f"{error}. ONNX needs the extra `export`: pip install onnx") from None
    else:
        start_tensorflow("cpu", threads=1, groups=1)
        from agent.export.saved_model import write_saved_model as write
    with replacing(out) as draft, expecting_valid(checkpoint.path):
        normalizer = find_normalizer(checkpoint)
        write(checkpoint, draft, normalizer)
    if normalizer:
        print(f"The model applies {normalizer.name} itself: give it observations without that.")
    if lacking := wrappers_left_out(checkpoint, normalizer):
        names = ", ".join(lacking["names"] or lacking["state"])
        warn(
            f"a model holds no Python code, so it lacks the game's wrappers ({names}). Apply them "
            "before it; any state of theirs is in its metadata, as wrappers_left_out."
        )
