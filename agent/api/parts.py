"""From the objects that a caller passes to the names that settings hold."""

from envs import plugins


def listed(parts: object) -> list[object]:
    """One part counts as a list of one."""
    return list(parts) if isinstance(parts, list | tuple) else [parts]


def part_names(wrappers: object = (), **parts: object) -> dict[str, str]:
    """By setting. They are named together, so that two lambdas get two names."""
    given = {setting: part for setting, part in parts.items() if part is not None}
    names = plugins.names_of([*given.values(), *listed(wrappers or ())])
    settings = dict(zip(given, names, strict=False))
    return settings | ({"wrapper": ",".join(names[len(given) :])} if wrappers else {})
