"""Figures that a command prints: how a user describes one."""

import re
from typing import Literal

from msgspec import Struct

from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.formats.metrics import PRINTED
from kerndrift_analysis.formats.records import Printed

from ..host.progress import say_once

SHAPE = "NAME[,UNIT][,lower|higher]=REGEX"
_RATE = r"/ ?s(ec|econd)?\b|per[ _]s(ec|econd)?\b|bps\b|hz\b|iops|flops|throughput|bandwidth"
_TIME = r"\b([nuµm]?s|[num]?secs?|\w*seconds?|cycles|ticks)\b|time\b|took|latency|elapsed"


class Figure(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    pattern: str
    unit: str = ""
    better: Literal["", "lower", "higher"] = ""

    def flag(self, command: str) -> str:
        return (
            f"--figure={','.join(filter(None, [command, self.unit, self.better]))}={self.pattern}"
        )


def parse(text: str) -> tuple[str, Figure]:
    """Return the command that a --figure names, and its figure."""
    head, _, pattern = text.partition("=")
    name, *rest = (word.strip() for word in head.split(","))
    ways = [word.lower() for word in rest if word.lower() in ("lower", "higher")]
    units = [word for word in rest if word.lower() not in ways]
    if not (name and pattern) or len(ways) > 1 or len(units) > 1:
        raise InputError(f"bad --figure '{text}'. Write --figure {SHAPE}.")
    better: Literal["", "lower", "higher"] = (
        "higher" if "higher" in ways else "lower" if ways else ""
    )
    return name, Figure(pattern=pattern, unit="".join(units), better=better)


def _words(pattern: str) -> str:
    return re.sub(r"\\s[*+?]?| [*+?]", " ", pattern).replace("\\/", "/")


def _direction(words: str) -> str:
    if re.search(_RATE, words, re.IGNORECASE):
        return "higher"
    return "lower" if re.search(_TIME, words, re.IGNORECASE) else ""


def settled(command: str, figure: Figure, number: int) -> Printed:
    """Take what was left out from the pattern's own words, which are the same in every boot."""
    try:
        pattern = re.compile(figure.pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise InputError(
            f"the figure of {command}, '{figure.pattern}', is no regular expression: {error}. "
            "Mend it."
        ) from error
    if pattern.groups != 1:
        raise InputError(
            f"the figure of {command}, '{figure.pattern}', has {pattern.groups} groups. Put "
            "parentheses around the number alone, and write any others as (?:...)."
        )
    words = _words(figure.pattern)
    following = re.search(r"\) *([^\W\d][\w/]*(?: per \w+)?)[^)]*$", words)
    unit = figure.unit or (following[1] if following else "units")
    better = figure.better or _direction(unit) or _direction(words)
    if not better:
        say_once(
            f"Warning: the figure of {command} is taken to be better when lower. Say which it is, "
            f"as --figure {command},higher=REGEX or {command},lower=REGEX."
        )
    name = next(iter(pattern.groupindex), str(number + 1) if number else "").lower()
    return Printed(
        metric=f"{PRINTED}:{name}" if name else PRINTED,
        pattern=figure.pattern,
        unit=unit,
        better="higher" if better == "higher" else "lower",
    )
