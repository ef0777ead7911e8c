"""The two flags of absl that every command takes: --flagfile and --verbosity."""

import argparse
import shlex
from collections.abc import Sequence

from absl import flags
from absl.flags import argparse_flags

from agent.display.terminal import set_verbosity
from envs.errors import BadInput

HELP = """\
  --flagfile FILE     more flags, one on each line, as if typed here
  --verbosity N       -1 hides notes, -2 warnings too, and 1 adds details [0]"""


def apply_common_flags(arguments: Sequence[str]) -> list[str]:
    """The other arguments, with the flags of each file in its place."""
    common = flags.FlagValues()  # absl's global ones are the calling program's
    verbosity = flags.DEFINE_integer("verbosity", 0, "", -3, 9, flag_values=common)
    parser = argparse_flags.ArgumentParser(
        inherited_absl_flags=common, add_help=False, allow_abbrev=False, exit_on_error=False
    )
    try:
        lines = common.read_flags_from_files(arguments)
        words = [word for line in lines for word in ([line] if line in arguments else _words(line))]
        others: list[str] = parser.parse_known_args(words)[1]
    except UnicodeError:
        raise BadInput("a flagfile is not UTF-8 text: save it as UTF-8.") from None
    except (flags.Error, ValueError, argparse.ArgumentError) as error:
        raise BadInput(f"{str(error).removeprefix('ERROR:: ')}. See --help.") from None
    set_verbosity(verbosity.value)
    return others


def _words(line: str) -> list[str]:
    """absl's `--flag=any text`, or else a line as it would be typed."""
    line = line.removeprefix("\ufeff")
    if "\0" in line:
        raise UnicodeError
    return [line] if line.startswith("-") and "=" in line.split()[0] else shlex.split(line, True)
