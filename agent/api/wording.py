"""Rewording a message of the command line for a caller in Python: --num_env 4 becomes num_env=4."""

import functools
import re
from collections.abc import Callable, Collection
from typing import ParamSpec, TypeVar

from agent.analysis.results import PlotOptions, ReportOptions
from agent.cli.evaluate import EvaluateOptions
from agent.cli.studies import FLAGS
from agent.config.files import preset_names
from agent.config.learners import settings_for
from agent.config.schema import TRUTH, Setting, settings_of
from agent.errors import TRACEBACK_HEADING, BadInput, RunFailure
from agent.messages import rewording

_Arguments = ParamSpec("_Arguments")
_Returned = TypeVar("_Returned")

_COMMAND = re.compile(r"`(?:atari-agent )?(train|evaluate|sweep|plot|report|games)\b ?([^`]*)`")
# A flag, and the word after it, without any punctuation that follows that word.
_FLAG = re.compile(r"(?<![^\s(])--(\w+)(?: ('[^']*'|(?!--)[^\s()]*[^\s.,;:?()]))?( (?=--))?")
_PHRASES = {
    "unknown flag --": "unknown keyword ",
    "unknown: --": "unknown: ",
    " See --help.": "",
    "same command": "same call",
}


def in_python_terms(function: Callable[_Arguments, _Returned]) -> Callable[_Arguments, _Returned]:
    """Decorate a public function, so that its errors and warnings speak of keywords and calls."""

    @functools.wraps(function)
    def call(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Returned:
        given = [each for each in (*arguments, *keywords.values()) if isinstance(each, str)]
        try:
            with rewording(lambda message: reworded(message, given)):
                return function(*arguments, **keywords)
        except (BadInput, RunFailure) as error:
            error.args = (reworded(str(error), given),)
            raise

    return call


def reworded(message: str, given: Collection[str] = ()) -> str:
    """`message`, with keywords for its flags and calls for its commands. A traceback is kept.

    `given` holds the caller's own values, which may look like any English word.
    """
    text, heading, traceback = message.partition(TRACEBACK_HEADING)
    for shell, python in _PHRASES.items():
        text = text.replace(shell, python)
    text = _COMMAND.sub(r"api.\1(\2)", text)
    return _FLAG.sub(lambda flag: _as_keyword(flag, given), text) + heading + traceback


def _as_keyword(flag: re.Match[str], given: Collection[str]) -> str:
    name, word, before_another = flag.groups("")
    if not (declared := _settings().get(name)):  # another program's flag, such as pip's
        return flag[0]
    # A lower-case word after a flag is the rest of the sentence, unless the flag could take it.
    values = (*declared.choices, *preset_names(), *given, "true", "false", "none")
    if word and (word in values or not re.fullmatch("[a-z]+", word)):
        return f"{name}={_as_literal(word, declared)}{before_another and ', '}"
    return name + ("=True" if declared.kind is bool else "") + flag[0].removeprefix(f"--{name}")


def _as_literal(word: str, declared: Setting) -> str:
    if declared.kind is bool:
        return str(TRUTH.get(word, word))
    placeholder = re.fullmatch("[A-Z_]+", word)  # such as FILE
    if placeholder or declared.kind is not str:
        return word
    return repr(word.strip("'"))


def _settings() -> dict[str, Setting]:
    options = map(settings_of, (PlotOptions, ReportOptions, EvaluateOptions))
    return {name: each[name] for each in (FLAGS, *options, settings_for()) for name in each}
