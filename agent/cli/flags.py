"""Command-line flags from declared settings."""

import argparse
import itertools
import re
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from agent.config.learners import settings_for
from agent.config.resolve import load_plugins
from agent.config.schema import TRUTH, Setting
from agent.errors import BadInput, suggestion


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str | None, usage: str = "[flags]") -> None:
        super().__init__(
            f"atari-agent {command}",
            usage=f"%(prog)s {usage}",
            description=description,
            epilog="Every command also takes --flagfile FILE and --verbosity N.",
            allow_abbrev=False,
            argument_default=argparse.SUPPRESS,
        )

    def error(self, message: str) -> NoReturn:
        raise BadInput(f"{message}. See --help.")


def training_settings(arguments: Sequence[str]) -> dict[str, Setting]:
    """The built-in ones, and those of any plug-ins that `--alg` names."""
    words = [part for word in arguments for part in word.split("=", 1)]
    algs = [value for flag, value in itertools.pairwise(words) if flag == "--alg"]
    load_plugins({"alg": ",".join(algs)})
    return settings_for(name for listed in algs for name in listed.split(","))


def parse_flags(
    parser: Parser, settings: Mapping[str, Setting], arguments: Sequence[str]
) -> dict[str, Any]:
    """The checked values of the flags that were given, and any other arguments of `parser`."""
    if {"-h", "--help"} & set(arguments):
        _describe(parser, settings)
        parser.parse_args(["--help"])
    # argparse gets none of the flags, since its time grows with the square of their number.
    texts, others = _separate(arguments, settings)
    given, unknown = parser.parse_known_args(others)
    if unknown:
        raise BadInput(
            f"unexpected argument {unknown[0][:60]!r}: every value follows its flag, "
            "and one with spaces needs quotes. See --help."
        )
    return {name: settings[name].parse(text) for name, text in texts.items()} | vars(given)


def _separate(
    arguments: Sequence[str], settings: Mapping[str, Setting]
) -> tuple[dict[str, str], list[str]]:
    """The last value that each flag was given, and the words that belong to no flag."""
    texts: dict[str, str] = {}
    others, words = list[str](), deque(arguments)
    while words and words[0] != "--":
        if _is_flag(word := words.popleft()):
            name, text = _read_flag(word, words, settings)
            texts[name] = text
        else:
            others.append(word)
    return texts, [*others, *words]


def _is_flag(word: str) -> bool:
    """A negative number, such as -1e3, is a value."""
    return bool(re.match(r"-(?!\d|\.\d|inf|nan)[^\s=]+(=|$)", word))


def _read_flag(
    word: str, following: deque[str], settings: Mapping[str, Setting]
) -> tuple[str, str]:
    """Its name and its value. --a-b is --a_b, and --no_switch and --noswitch turn a switch off."""
    flag, equals, value = word.partition("=")
    name = flag.removeprefix("--").replace("-", "_")
    if name not in settings:
        switch = settings.get(re.sub("^no_?", "", name))
        if switch and switch.kind is bool and not equals:
            return switch.name, "false"
        hint = suggestion(f"--{name.lstrip('_')}", [f"--{known}" for known in settings])
        raise BadInput(f"unknown flag {flag[:60]}.{hint} See --help.")
    if equals:
        return name, value
    if settings[name].kind is bool:  # the next word may be no value of its own, as in --json DIR
        return name, following.popleft() if following and following[0].lower() in TRUTH else "true"
    if not following or _is_flag(following[0]):
        raise BadInput(f"argument --{name}: expected one argument. See --help.")
    return name, following.popleft()


def _describe(parser: Parser, settings: Mapping[str, Setting]) -> None:
    groups: dict[str, Any] = {}
    for name, declared in settings.items():
        heading = declared.heading
        if heading not in groups:
            groups[heading] = parser.add_argument_group(heading)
        switch: dict[str, Any] = {"nargs": "?"} if declared.kind is bool else {}
        placeholder = {bool: "true|false", int: "N", float: "X"}.get(declared.kind, "TEXT")
        groups[heading].add_argument(
            f"--{name}", metavar=placeholder, help=_help(declared), **switch
        )


def _help(declared: Setting) -> str:
    text = declared.help
    if declared.choices:
        text += f": {', '.join([*declared.choices, *['or module:name'] * declared.plugins])}"
    if declared.default is not None:
        text += f" [{str(declared.default).lower() if declared.kind is bool else declared.default}]"
    return text.replace("%", "%%")
