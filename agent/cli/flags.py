"""From the words of a command line to the checked value of each flag."""

import argparse
import functools
import re
from collections import deque
from collections.abc import Container, Mapping, Sequence
from typing import Any, NoReturn

from agent.config.schema import TRUTH, Setting, as_text
from agent.errors import BadInput, advice, suggestion

DRY_RUN = Setting("show the time, memory and disk needed; write nothing", name="dry_run", kind=bool)
_MOST_FLAGS_NAMED = 10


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


def parse_flags(
    parser: Parser,
    settings: Mapping[str, Setting],
    arguments: Sequence[str],
    unchecked: Container[str] = (),
) -> dict[str, Any]:
    """The checked values of the flags that were given, and any other arguments of `parser`.

    The values of the `unchecked` flags stay text, for a caller that reads them as lists.
    """
    if {"-h", "--help"} & set(arguments):
        _describe(parser, settings)
        parser.parse_args(["--help"])
    # argparse gets only the positional arguments: its time grows with the square of the number of
    # flags, and a flagfile can hold thousands.
    texts, others = _separate(arguments, settings)
    given, unknown = parser.parse_known_args(others)
    if unknown:
        raise BadInput(
            f"unexpected argument {unknown[0][:60]!r}: every value follows its flag, "
            "and one with spaces needs quotes. See --help."
        )
    checked = {name: settings[name].parse(texts[name]) for name in texts if name not in unchecked}
    return texts | checked | vars(given)


def _separate(
    arguments: Sequence[str], settings: Mapping[str, Setting]
) -> tuple[dict[str, str], list[str]]:
    """The last value that each flag was given, and the words that belong to no flag."""
    texts: dict[str, str] = {}
    others, unknown, words = list[str](), list[str](), deque(arguments)
    while words and words[0] != "--":
        if not _is_flag(word := words.popleft()):
            others.append(word)
        elif found := _read_flag(word, words, settings):
            name, text = found
            texts[name] = text
        else:
            unknown.append(word.partition("=")[0])
    if unknown:  # a command pasted from another trainer has several, so name them together
        named = (_with_hint(flag, settings) for flag in unknown[:_MOST_FLAGS_NAMED])
        raise BadInput(f"unknown flag {' Also unknown: '.join(named)} See --help.")
    return texts, [*others, *words]


def _with_hint(flag: str, settings: Mapping[str, Setting]) -> str:
    name, flags = flag.lstrip("-").replace("-", "_"), [f"--{known}" for known in settings]
    return f"{flag[:60]}.{advice(name, settings) or suggestion(f'--{name}', flags)}"


def _is_flag(word: str) -> bool:
    """Whether `word` is a flag. A negative number, such as -1e3, is a value instead."""
    return bool(re.match(r"-(?!\d|\.\d|inf|nan)[^\s=]+(=|$)", word))


def _read_flag(
    word: str, following: deque[str], settings: Mapping[str, Setting]
) -> tuple[str, str] | None:
    """A known flag's name and value. --a-b means --a_b. --no_switch or --noswitch means false."""
    flag, equals, value = word.partition("=")
    name = flag.removeprefix("--").replace("-", "_")
    if name not in settings:
        switch = settings.get(re.sub("^no_?", "", name))
        if switch and switch.kind is bool and not equals:
            return switch.name, "false"
        return None
    if equals:
        return name, value
    if settings[name].kind is bool:  # in --json DIR, the next word is not the value
        has_value = following and following[0].lower().partition(",")[0] in TRUTH
        return name, following.popleft() if has_value else "true"
    if not following or _is_flag(following[0]):
        raise BadInput(f"argument --{name}: expected one argument. See --help.")
    return name, following.popleft()


def _describe(parser: Parser, settings: Mapping[str, Setting]) -> None:
    group = functools.cache(parser.add_argument_group)  # one group for each heading
    for name, declared in settings.items():
        switch: dict[str, Any] = {"nargs": "?"} if declared.kind is bool else {}
        placeholder = {bool: "true|false", int: "N", float: "X"}.get(declared.kind, "TEXT")
        group(declared.heading).add_argument(
            f"--{name}", metavar=placeholder, help=_help(declared), **switch
        )


def _help(declared: Setting) -> str:
    text = declared.help
    if declared.choices:
        text += f": {', '.join([*declared.choices, *['or module:name'] * declared.plugins])}"
    if declared.default is not None:
        text += f" [{as_text(declared.default)}]"
    return text.replace("%", "%%")
