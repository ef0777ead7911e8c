"""Write a policy that runs without this project, or a small file that holds one agent."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from agent.backend.lazy import start_tensorflow
from agent.cli.flags import Parser, parse_flags
from agent.config.schema import setting, settings_of
from agent.errors import BadInput
from agent.export import preprocessing
from agent.messages import warn
from agent.playing.loading import CheckpointOptions
from agent.playing.transfer import of_one_game
from agent.storage.atomic import check_output, replacing
from agent.storage.checkpoint import Checkpoint, expecting_valid
from envs.protocol import split_list

_FORMATS = "NAME.onnx, NAME.safetensors, or a new directory for a SavedModel"
_OTHER_FORMATS = (".ckpt", ".h5", ".keras", ".npz", ".pb", ".pkl", ".pt", ".pth", ".tflite", ".zip")
_TRUSTED_WRAPPERS = {preprocessing.NORMALIZE_OBSERVATION, preprocessing.NORMALIZE_REWARD}


@dataclass(frozen=True)
class ExportOptions(CheckpointOptions):
    env: str | None = setting(None, "one of the agent's games, or your environment's module:name")
    wrapper: str | None = setting(None, "the agent's wrappers, if they normalise observations")
    out: str | None = setting(None, _FORMATS, path=True)


def run(arguments: Sequence[str]) -> int:
    flags = parse_flags(Parser("export", __doc__), settings_of(ExportOptions), arguments)
    options = ExportOptions(**flags)
    if not options.checkpoint or not options.out:
        raise BadInput(f"give --checkpoint RUN_OR_FILE, and as --out {_FORMATS}.")
    check_output(out := Path(options.out))
    kind = {".onnx": "ONNX", ".safetensors": "agent"}.get(out.suffix.lower(), "SavedModel")
    if out.suffix.lower() in _OTHER_FORMATS:
        raise BadInput(f"`export` writes no {out.suffix} files. Give as --out {_FORMATS}.")
    if kind != "ONNX" and out.exists():
        raise BadInput(f"{out} exists, and only an .onnx file is replaced: give another --out.")
    agent, which = options.load()
    if options.wrapper and split_list(options.wrapper) != agent.config.game_spec().wrappers:
        raise BadInput(f"this agent's wrapper is {agent.config.wrapper}, not {options.wrapper}.")
    if options.env or kind != "agent":
        agent = of_one_game(agent, options.env)
    if kind == "agent":
        out.parent.mkdir(parents=True, exist_ok=True)
        replace(agent, path=out, training=None).write()
    else:
        _check_plugins_are_named(agent, options)
        _write_model(agent, out, onnx=kind == "ONNX")
    print(f"Wrote {out} ({kind}) from {agent.path} ({which}).")
    return 0


def _check_plugins_are_named(agent: Checkpoint, options: ExportOptions) -> None:
    """Refuse to run a user's env or wrapper (to read its statistics) unless a flag names it."""
    for flag, names in agent.config.game_plugins().items():
        trusted = getattr(options, flag) or set(split_list(names)) <= _TRUSTED_WRAPPERS
        if preprocessing.has_normalizer(agent) and not trusted:
            raise BadInput(
                f"to put this agent's observation statistics in the model, `export` must run "
                f"{names!r}. If you trust it, name it with --{flag} as well."
            )


def _write_model(agent: Checkpoint, out: Path, onnx: bool) -> None:
    if onnx:
        try:
            from agent.export.onnx_file import write_onnx as write
        except ImportError as error:
            raise BadInput(f"{error}. ONNX needs the extra `export`: pip install onnx") from None
    else:
        start_tensorflow("cpu", threads=1, groups=1)
        from agent.export.saved_model import write_saved_model as write
    with replacing(out) as draft, expecting_valid(agent.path):
        normalizer = preprocessing.find_normalizer(agent)
        write(agent, draft, normalizer)
    if normalizer:
        print(f"The model applies {normalizer.name} itself, so do not apply it beforehand.")
    if left_out := preprocessing.wrappers_left_out(agent, normalizer):
        names = ", ".join(left_out["names"] or left_out["state"])
        warn(
            f"a model holds no Python code, so it lacks the game's wrappers ({names}). Apply them "
            "to its input yourself. Their saved state is in the metadata, as wrappers_left_out."
        )
