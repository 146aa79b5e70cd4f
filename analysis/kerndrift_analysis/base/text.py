"""Figures and users' strings as they are printed."""

import re
import shlex
from collections.abc import Sequence
from decimal import Decimal

from rich.console import Console
from rich.text import Text

# With the separators of lines, and the marks that make what follows them read backwards.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Keep a name from a kernel or a file from steering the terminal."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def operand(name: str) -> str:
    """Keep a path in a command from being taken for an option."""
    return f"./{name}" if name.startswith("-") else name


def shell_path(path: object) -> str:
    """Return a path as it has to be typed in a command."""
    return shlex.quote(operand(str(path)))


def short(text: str, is_command: bool = False) -> str:
    """Cut hashes to the twelve digits by which commits are cited. A command needs an image's."""
    return re.sub(
        r"(?<!#sha256=)" * is_command + r"(?<=[@=])([0-9a-f]{12})[0-9a-f]{28,}", r"\1", text
    )


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style=style)


def console() -> Console:
    return Console(highlight=False, markup=False, emoji=False)


def figure(value: float) -> str:
    """web/figures.js writes this, `percent` and `signed` in the same way."""
    if value <= 0:
        return f"-{figure(-value)}" if value else "0"
    if value < 0.995:
        return f"{value:.2f}" if value >= 0.005 else f"{Decimal(f'{value:.1g}'):f}"
    return f"{value:,.0f}" if value >= 99.95 or value == int(value) else f"{value:.1f}"


def percent(change: float) -> str:
    """Return a signed change in at most five characters, and never zero for one that is not."""
    size, sign = abs(change) * 100, "+" if change > 0 else "-"
    if size >= 999.5:
        return f"{change + 1:.0f}x"
    if size >= 9.95:
        return f"{sign}{size:.0f}%"
    if size >= 0.095:
        return f"{sign}{size:.1f}%"
    return f"{sign}{max(size, 0.01):.2f}%".replace("0.", ".", 1) if size else "0%"


def signed(value: float) -> str:
    return "0" if not value else ("+" if value > 0 else "-") + figure(abs(value))


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def few(names: Sequence[str], noun: str, most: int = 3) -> str:
    """List the names, or say how many they are."""
    return ", ".join(names) if len(names) <= most else plural(len(names), noun)


def first(names: Sequence[str], most: int = 1) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def limited(lines: list[str], most: int, ending: str = "") -> list[str]:
    return lines[:most] + [f"and {len(lines) - most} more{ending}"] * (len(lines) > most)
