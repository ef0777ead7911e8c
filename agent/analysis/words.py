"""Formats names and numbers for sentences and table cells."""

from collections.abc import Callable, Collection, Iterable

MISSING = "n/a"
PUBLISHED_MARK = "*"  # tells a published agent from a user's method of the same name


def printable(name: str) -> str:
    """Replaces control characters, so that a name cannot send escape codes to the terminal."""
    return "".join(letter if letter.isprintable() else "\ufffd" for letter in name)


def listing(items: Iterable[object], most: int = 5) -> str:
    names = [printable(str(item)) for item in items]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def fixed(value: float | None, decimals: int = 3) -> str:
    """`value` to `decimals` places, or "n/a". The format's z turns -0.000 into 0.000."""
    return MISSING if value is None else f"{value:z,.{decimals}f}"


def span(numbers: Collection[int], show: Callable[[int], str] = "{:,}".format) -> str:
    """The range of `numbers`, such as "1,000 to 2,500", or one number if all read the same."""
    return " to ".join(dict.fromkeys([show(min(numbers)), show(max(numbers))]))


def abbreviated(steps: int) -> str:
    """A number of steps to three significant figures, such as "540k" or "1.25M"."""
    rounded = float(f"{steps:.3g}")
    return f"{rounded / 1e6:g}M" if rounded >= 1e6 else f"{rounded / 1e3:g}k"
