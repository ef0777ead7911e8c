"""Reading settings from TOML files: a user's --config file, and our presets."""

import io
import json
import re
import tomllib
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any

from agent import plugins
from agent.config.learners import ALGORITHMS, published_settings, settings_for
from agent.config.schema import Setting, keyword
from agent.errors import BadInput, advice, suggestion

MAX_FILE_BYTES = 1 << 20
_PRESETS = Path(__file__).parent.parent / "presets"
# What word processors and web pages put in place of plain quotes and spaces.
_TYPOGRAPHY = str.maketrans("\u201c\u201d\u2018\u2019\u00a0\u2212", "\"\"'' -", "\u200b\ufeff\x1a")
_STRING_OR_COMMENT = r""""(?:\\.|[^"\\\n])*"|'[^'\n]*'|#.*"""


def parse_settings(
    values: Mapping[str, object], source: str, settings: Mapping[str, Setting] | None = None
) -> dict[str, Any]:
    """Check each setting's name and convert its value. Names can have any case, and hyphens.

    Without `settings`, a user's learner that `values["alg"]` names is imported to find its
    settings. Importing runs code, so always pass `settings` if the values come from a file.
    """
    settings, parsed = settings or settings_for([str(values.get("alg", ""))]), {}
    for key, value in values.items():
        name = key if key in settings else keyword(key)
        try:
            if isinstance(value, dict):
                raise BadInput(f"settings go at the top level, not under [{key[:60]}].")
            if name not in settings:
                hint = advice(name, settings) or suggestion(name, settings)
                raise BadInput(f"unknown setting {key[:60]!r}.{hint}")
            if name in parsed:
                raise BadInput(f"{name} is set twice.")
            parsed[name] = settings[name].parse(value)
        except BadInput as error:
            raise BadInput(f"{source}: {error}") from None
    return parsed


def read_settings(path: Path, alg: str = "") -> dict[str, Any]:
    """Read a TOML file of settings. If `alg` is a user's learner, its settings are accepted too."""
    values, declared = read_toml(path), settings_for()
    texts = {keyword(key): value for key, value in values.items() if isinstance(value, str)}
    parts = {key: text for key, text in texts.items() if key in declared and declared[key].plugins}
    plugins.require_named(str(path), **parts)
    return parse_settings(values, str(path), settings_for([parts.get("alg", alg)]))


def read_toml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}.") from None
    if len(data) > MAX_FILE_BYTES:
        raise BadInput(f"{path} is larger than 1 MB, the limit for a file of settings.")
    text = io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data), "replace").read()
    # A byte that is not UTF-8 is harmless in a comment, but would corrupt a value.
    if re.search("\0|^[^#\n]*\ufffd", text, re.MULTILINE):
        raise BadInput(f"{path} is not UTF-8 text: save it as UTF-8.")
    if not text.strip():
        raise BadInput(f"{path} is empty.")
    # Text pasted from a web page brings a code fence, curly quotes and no-break spaces.
    text = re.sub(r"^```\w*[ \t]*$", "", text, flags=re.MULTILINE)
    text = re.sub(rf"({_STRING_OR_COMMENT})|.", lambda m: m[1] or m[0].translate(_TYPOGRAPHY), text)
    try:
        # Decimal keeps the zeros of 100.000, so that an integer setting can refuse it as ambiguous.
        return tomllib.loads(text, parse_float=Decimal)
    except (ValueError, ArithmeticError, RecursionError) as error:
        place = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1 if place else -1].strip()[:80]
        raise BadInput(
            f"{path} is not valid TOML: {str(error)[:100]}: {line!r}.\n"
            'Write one setting a line, such as env = "Pong", lr = 0.0007 or color = true.'
        ) from None


def preset_names() -> list[str]:
    return sorted({*ALGORITHMS, *(path.stem for path in _PRESETS.glob("*.toml"))})


def read_preset(name: str) -> dict[str, Any]:
    """The settings in agent/presets/NAME.toml, or else the defaults of the learner `name`."""
    names = preset_names()
    if name not in names:
        raise BadInput(
            f"unknown preset {name[:60]!r}: expected one of {', '.join(names)}."
            + suggestion(name, names)
        )
    path = _PRESETS / f"{name}.toml"
    return read_settings(path) if path.exists() else published_settings(name)
