"""From the objects that a caller passes to the names that settings hold."""

from collections.abc import Mapping

from agent import plugins
from envs.protocol import split_list


def listed(parts: object) -> list[object]:
    """One part counts as a list of one."""
    return list(parts) if isinstance(parts, list | tuple) else [parts]


def part_names(wrappers: object = (), **parts: object) -> dict[str, str]:
    """By setting. They are named together, so that two lambdas get two names."""
    given = {setting: part for setting, part in parts.items() if part is not None}
    names = plugins.names_of([*given.values(), *listed(wrappers or ())])
    settings = dict(zip(given, names, strict=False))
    return settings | ({"wrapper": ",".join(names[len(given) :])} if wrappers else {})


class NamedParts:
    """The plug-ins that a caller has named, by setting. A later cell cannot replace them."""

    def __init__(self, names: Mapping[str, str]) -> None:
        self._names = dict(names)
        self._objects = plugins.held(split_list(",".join(names.values())))

    def names(self) -> dict[str, str]:
        """Use them at once: they stand for these objects until another is given their name."""
        plugins.register(self._objects)
        return dict(self._names)
