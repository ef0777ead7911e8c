"""How a setting is declared, and how a typed or saved value is checked against its declaration."""

import dataclasses
import enum
import math
import os
import re
import typing
import unicodedata
from collections.abc import Collection, Mapping
from decimal import Decimal, InvalidOperation
from typing import Any

from agent.errors import VALUE_ADVICE, BadInput, suggestion
from agent.plugins import is_plugin

TRUTH = {"true": True, "yes": True, "on": True, "1": True}
TRUTH |= {"false": False, "no": False, "off": False, "0": False}
_LONGEST_TEXT = 4096


def keyword(text: str) -> str:
    """Normalise a typed name, so that "--Num-Env" (even in full-width letters) gives "num_env"."""
    return unicodedata.normalize("NFKC", text).strip().strip("-.").lower().replace("-", "_")


def as_text(value: object) -> str:
    """A value as it would be typed after its flag."""
    return str(value).lower() if isinstance(value, bool) else str(value)


class Scope(enum.Enum):
    """Whether a setting is saved with a run, and whether it may change on resume."""

    LEARNING = enum.auto()  # saved; it decides the result, so it cannot change on resume
    RUN = enum.auto()  # saved, but the user is allowed to change it on resume
    INVOCATION = enum.auto()  # it applies to one command only, and is never saved


class Source(enum.Enum):
    """Where a setting's value came from. A later source overrides an earlier one."""

    DEFAULT = enum.auto()
    PRESET = enum.auto()
    AGENT = enum.auto()  # the agent that --load_path names
    RUN = enum.auto()  # the run that is being resumed
    FILE = enum.auto()
    FLAG = enum.auto()


@dataclasses.dataclass(frozen=True)
class Setting:
    """What a setting means, which values it accepts, and when it applies."""

    help: str
    low: float = -math.inf
    high: float = math.inf
    choices: Collection[str] = ()
    only: Collection[str] = ()  # the setting applies only to such games: "atari" or "pixels"
    # It applies only while each of these other settings has one of the listed values.
    when: Mapping[str, Collection[object]] = dataclasses.field(default_factory=dict)
    scope: Scope = Scope.LEARNING
    path: bool = False  # it names a file, so a leading ~ is expanded
    shapes: bool = False  # the setting shapes the network, so --load_path cannot change it
    of_agent: bool = False  # the setting affects actions or values, so --load_path inherits it
    shorthand: bool = False  # it is another way to give some other setting, and is not saved
    portable: bool = True  # whether one learner's value for this setting also suits other learners
    # Whether the value can be a user's module:name, or without `choices` a comma-separated list.
    plugins: bool = False
    heading: str = "settings"  # the section of --help that lists the setting
    name: str = ""
    kind: type = str
    default: Any = None

    def parse(self, value: object) -> Any:
        """Check a flag's text or a file's value, and convert it to this setting's type."""
        if isinstance(value, int) and value.bit_length() > 1000:  # str() fails on a huge int
            raise BadInput(f"{self.name} is far out of range.")
        if isinstance(value, list):
            raise BadInput(
                f"{self.name} is a list, and one run takes one value: use `sweep --study FILE`."
            )
        shown = f"{self.name} = {str(value)[:60]!r}"
        if not isinstance(value, str | int | float | Decimal) or len(str(value)) > _LONGEST_TEXT:
            raise BadInput(f"{shown}: expected a single short value.")
        if self.kind is str:
            return self._parse_text(value, shown)
        text = str(value).strip().replace("\N{MINUS SIGN}", "-")
        if self.kind is not bool:
            return self._parse_number(text, shown)
        if text.lower() not in TRUTH:
            raise BadInput(f"{shown}: expected true or false.")
        return TRUTH[text.lower()]

    def _parse_text(self, value: object, shown: str) -> str:
        if not isinstance(value, str) or not value.strip() or "\0" in value:
            raise BadInput(f"{shown}: expected a name.")
        if self.plugins and is_plugin(value):
            return value.strip()
        if not self.choices:
            return os.path.expanduser(value) if self.path else value
        choice = keyword(value)
        if choice not in self.choices:
            advice = VALUE_ADVICE.get((self.name, choice))
            hint = f" {advice}" if advice else suggestion(choice, self.choices)
            known = ", ".join([*self.choices, *["or module:name"] * self.plugins])
            raise BadInput(f"{shown}: expected one of {known}.{hint}")
        return choice

    def _parse_number(self, text: str, shown: str) -> int | float:
        try:
            number = Decimal(text)  # unlike float, exact for 64-bit seeds
        except InvalidOperation:
            # baselines writes a schedule as a lambda, and the RL Zoo as in lin_2.5e-4.
            is_schedule = text.startswith(("lambda", "lin_"))
            schedule = " For a schedule, add --lrschedule." if is_schedule else ""
            raise BadInput(
                f"{shown}: expected a number such as 0.25, 1e6 or 1_000_000.{schedule}"
            ) from None
        if not number.is_finite():
            raise BadInput(f"{shown}: expected a finite number.")
        if not self.low <= float(number) <= self.high:
            raise BadInput(f"{shown} is out of range: the limits are {self.limits}.")
        if self.kind is float:
            return float(number)
        if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", text):
            raise BadInput(f"{shown} is ambiguous: write thousands as 1000 or 1_000.")
        if number != number.to_integral_value():
            raise BadInput(f"{shown}: expected a whole number.")
        return int(number)

    @property
    def limits(self) -> str:
        return " to ".join(
            f"{limit:,}" if isinstance(limit, int) else f"{limit:g}"
            for limit in (self.low, self.high)
        )


def setting(default: Any, help: str, *limits: float, **details: Any) -> Any:
    """A dataclass field that is also a flag and a key of a TOML file."""
    return dataclasses.field(default=default, metadata={Setting: Setting(help, *limits, **details)})  # type: ignore[arg-type]


def settings_of(config_class: type) -> dict[str, Setting]:
    """The class's settings by name. A subclass's plain `lr = 0.1` changes only the default."""
    declarations = {
        name: field.metadata[Setting]
        for base in reversed(config_class.__mro__)
        for name, field in vars(base).get("__dataclass_fields__", {}).items()
        if Setting in field.metadata
    }
    hints, settings = typing.get_type_hints(config_class), {}
    for field in dataclasses.fields(config_class):
        if field.compare:  # a field with compare=False, such as `sources`, is not a setting
            # The type of a field that is declared as `int | None` is taken to be int.
            kind = next(iter(typing.get_args(hints[field.name])), hints[field.name])
            if kind not in (bool, int, float, str):
                raise TypeError(f"the setting {field.name} must be a bool, int, float or str")
            declared = declarations.get(field.name, Setting(""))
            settings[field.name] = dataclasses.replace(
                declared, name=field.name, kind=kind, default=field.default
            )
    return settings
