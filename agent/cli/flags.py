"""Command-line flags from declared settings."""

import argparse
import itertools
import re
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from agent.config.learners import ALGORITHMS, learners_using, settings_for
from agent.config.resolve import load_plugins
from agent.config.schema import TRUTH, Setting
from agent.config.settings import GAME_TRAITS
from envs.errors import BadInput, suggestion


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str | None, usage: str = "[flags]") -> None:
        super().__init__(
            f"atari-agent {command}",
            usage=f"%(prog)s {usage}",
            description=description,
            epilog="Every command also takes absl's --flagfile FILE and --verbosity N.",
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
    groups: dict[str, Any] = {}
    for name, declared in settings.items():
        heading = _heading(name, declared)
        if heading not in groups:
            groups[heading] = parser.add_argument_group(heading)
        switch: dict[str, Any] = {"nargs": "?", "const": "true"} if declared.kind is bool else {}
        placeholder = {bool: "true|false", int: "N", float: "X"}.get(declared.kind, "TEXT")
        groups[heading].add_argument(
            f"--{name}", metavar=placeholder, help=_help(declared), **switch
        )
    given, unknown = parser.parse_known_intermixed_args(_normalize(arguments, settings))
    if unknown:
        word = unknown[0].partition("=")[0][:60]
        if word.startswith("-"):
            hint = suggestion(word, [f"--{name}" for name in settings])
            raise BadInput(f"unknown flag {word}.{hint} See --help.")
        raise BadInput(f"unexpected argument {word!r}: every value follows its flag. See --help.")
    return {
        name: settings[name].parse(text) if name in settings else text
        for name, text in vars(given).items()
    }


def _normalize(arguments: Sequence[str], settings: Mapping[str, Setting]) -> list[str]:
    """--a-b is --a_b; --no_switch and --noswitch turn a switch off; -1e3 is a value."""
    result: list[str] = []
    for index, argument in enumerate(arguments):
        flag, equals, value = argument.partition("=")
        if flag.startswith("--"):
            name = flag[2:].replace("-", "_")
            switch = settings.get(re.sub("^no_?", "", name))
            if name not in settings and switch and switch.kind is bool and not equals:
                name, equals, value = switch.name, "=", "false"
            elif name in settings and settings[name].kind is bool and not equals:
                following = arguments[index + 1].lower() if index + 1 < len(arguments) else ""
                equals, value = ("", "") if following in TRUTH else ("=", "true")  # --json DIR
            result.append(f"--{name}{equals}{value}")
        elif re.match(r"-(\d|\.\d|inf|nan)", argument) and result and result[-1][2:] in settings:
            result[-1] += f"={argument}"
        else:
            result.append(argument)
    return result


def _heading(name: str, declared: Setting) -> str:
    """Whom a setting is for."""
    if declared.when and name in settings_for():
        other, values = next(iter(declared.when.items()))
        return f"with --{other} {' or '.join(str(value).lower() for value in values)}"
    built_in = settings_for().get(name) == declared
    users = learners_using(name) if built_in else list(declared.only)
    learners = [] if len(users) in (0, len(ALGORITHMS)) else [", ".join(users)]
    games = [GAME_TRAITS[trait] for trait in declared.only if built_in and trait in GAME_TRAITS]
    return f"for {' on '.join(learners + games)}" if learners or games else "settings"


def _help(declared: Setting) -> str:
    text = declared.help
    if declared.choices:
        text += f": {', '.join([*declared.choices, *['or module:name'] * declared.plugins])}"
    if declared.default is not None:
        text += f" [{str(declared.default).lower() if declared.kind is bool else declared.default}]"
    return text.replace("%", "%%")
