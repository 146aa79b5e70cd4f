"""The text of announcements."""

import re
import shlex
from collections.abc import Iterable
from pathlib import Path

from kerndrift_analysis.base.text import figure, limited, operand, percent, printable, signed
from kerndrift_analysis.compare.cell_text import SHARING_UNITS, in_what
from kerndrift_analysis.history.regressions import Effect, Regression

from .outbox import Announcement

_LISTED = 20


def _short(text: str) -> str:
    # git knows a commit by its start, but a command needs all of an image's checksum.
    return printable(re.sub(r"(?<=[@=])(?<!#sha256=)([0-9a-f]{12})[0-9a-f]{28,}", r"\1", text))


def _listed(lines: list[str]) -> list[str]:
    return [f"  {line}" for line in limited(lines, _LISTED)]


def _text(subject: str, lines: Iterable[str]) -> str:
    return "\n".join(map(_short, [subject, "", *lines])) + "\n"


def _size(effect: Effect) -> str:
    if effect.unit in SHARING_UNITS:
        return signed(effect.new_value - effect.base_value)
    return percent(effect.change)


def headline(regression: Regression) -> str:
    worst = max(regression.effects, key=lambda effect: effect.change)
    others = len({effect.benchmark for effect in regression.effects}) - 1
    what = f"{worst.benchmark} {_size(worst)}{in_what(worst.unit)}"
    what += f" and {others} more" * bool(others)
    if regression.commit:
        cause = f'since commit {regression.commit[:12]} ("{regression.subject}")'
    else:
        how = "little by little " * (regression.kind == "creep")
        cause = f"{how}from {regression.last_good} to {regression.first_bad}"
    return _short(f"{what} {cause}")


def of_regression(history: Path, regression: Regression) -> Announcement:
    effects = sorted(regression.effects, key=lambda effect: -effect.change)
    rows = [
        f"{_size(e):>5}  {e.benchmark} on {e.series}: "
        f"{figure(e.base_value)} to {figure(e.new_value)} {e.unit}"
        for e in effects
    ]
    lines = [f"Seen on {regression.night}, and confirmed side by side:", *_listed(rows), ""]
    lines += [f"patch-id: {regression.patch_id}", ""] * bool(regression.patch_id)
    lines += [regression.note, ""] * bool(regression.note)
    report = history / regression.report / "report.txt"
    if regression.report and report.exists():
        lines += [*report.read_text(encoding="utf-8").splitlines(), ""]
    if regression.to_bisect:
        lines += ["To search on, with the nightly's plan:", f"  {regression.to_bisect}", ""]
    accept = shlex.join(["kerndrift", "accept", operand(str(history)), regression.id])
    lines += ["To accept it:", f"  {accept}"]
    subject = f"kerndrift: slower: {headline(regression)}"
    return Announcement(
        id=regression.id,
        kind="regression",
        night=regression.night,
        subject=subject,
        text=_text(subject, lines),
        regression=regression,
    )


def of_failures(
    history: Path, id_: str, night: str, failures: list[str], *, measured: bool
) -> Announcement:
    what = "some work failed" if measured else "nothing was measured"
    subject = f"kerndrift: {what} on {night}"
    lines = [*_listed(failures or ["no benchmark gave a figure"]), "", f"History: {history}"]
    return Announcement(
        id=id_,
        kind="failure" if measured else "nothing-measured",
        night=night,
        subject=subject,
        text=_text(subject, lines),
        failures=tuple(failures),
    )
