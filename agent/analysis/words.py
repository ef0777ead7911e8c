"""Names and numbers in a report's sentences and cells."""

from collections.abc import Iterable

MISSING = "n/a"


def printable(name: str) -> str:
    return "".join(letter if letter.isprintable() else "\ufffd" for letter in name)


def listing(items: Iterable[object], most: int = 5) -> str:
    names = [printable(str(item)) for item in items]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def fixed(value: float | None, decimals: int = 3) -> str:
    """Never -0.000."""
    return MISSING if value is None else f"{value:z,.{decimals}f}"
