"""The two flags that every command takes, named as in absl: --flagfile and --verbosity."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from agent.config.schema import Setting
from agent.errors import BadInput
from agent.messages import set_verbosity

COMMON_HELP = """\
  --flagfile FILE     more flags, written as in a shell, as if typed here
  --verbosity N       -1 hides notes, -2 warnings too, and 1 adds details [0]"""

_FLAGFILE = Setting("", name="flagfile", path=True)
_VERBOSITY = Setting("", -3, 9, name="verbosity", kind=int)
_MAX_BYTES = 1 << 20
# Matches a comment, a backslash that joins two lines, or a word of a flagfile. shlex cannot do
# this alone: unlike a shell, it takes the # in runs/a#1 for the start of a comment.
_TOKEN = re.compile(r"""#[^\n]*|\\\n|((?:\\.|'[^']*'|"(?:\\.|[^"\\])*+"|\S)++)""", re.DOTALL)


def apply_common_flags(arguments: Sequence[str]) -> list[str]:
    """Expand each --flagfile and apply --verbosity. Returns the remaining arguments."""
    others, verbosity = [], 0
    words = _with_files_read(arguments)
    for word in words:
        if (value := _value_of(_VERBOSITY, word, words)) is None:
            others.append(word)
        else:
            verbosity = value
    set_verbosity(verbosity)
    return others


def _with_files_read(arguments: Iterable[str], reading: Sequence[str] = ()) -> Iterator[str]:
    words = iter(arguments)
    for word in words:
        if (name := _value_of(_FLAGFILE, word, words)) is None:
            yield word
        elif (real := os.path.realpath(name)) in reading:
            raise BadInput(f"the flagfile {name} names itself.")
        else:
            yield from _with_files_read(_read_words(Path(name)), [*reading, real])


def _value_of(flag: Setting, word: str, following: Iterator[str]) -> Any:
    """The flag's value, from `word` or the next of `following`. None if `word` is another flag."""
    name, equals, value = word.partition("=")
    if name != f"--{flag.name}":
        return None
    return flag.parse(value if equals else next(following, ""))


def _read_words(path: Path) -> list[str]:
    """Split a flagfile into words as a shell would, with quotes, backslashes and comments."""
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise BadInput(f"cannot read the flagfile {path}: {error.strerror}.") from None
    if len(data) > _MAX_BYTES:
        raise BadInput(f"{path} is larger than 1 MB, the limit for a flagfile.")
    text = "\n".join(data.decode("utf-8-sig", "replace").splitlines()) + "\n"
    tokens = [token for token in _TOKEN.findall(text) if token]
    if not tokens:
        raise BadInput(f"the flagfile {path} holds no flags.")
    return [word for token in tokens for word in _unquoted(token, path)]


def _unquoted(token: str, path: Path) -> list[str]:
    if re.search("[\0\ufffd]", token):
        raise BadInput(f"the flagfile {path} is not UTF-8 text: save it as UTF-8.")
    if re.search(r"[$`]", re.sub(r"'[^']*'", "", token)):
        raise BadInput(
            f"the flagfile {path}, at {token[:60]}: variables and commands are not expanded. "
            "Write the value out, or put single quotes round a $ that belongs to it."
        )
    try:
        return shlex.split(token.replace("\\\n", ""))
    except ValueError as error:
        raise BadInput(f"the flagfile {path}, at {token[:60]}: {error}.") from None
