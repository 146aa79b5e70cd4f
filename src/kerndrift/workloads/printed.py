"""What commands printed in a boot: kept as a file, and searched for their figures."""

import re
import statistics
from collections.abc import Iterator
from contextlib import suppress

import msgspec
from msgspec import structs

from kerndrift_analysis.formats.metrics import PRINTED_COST
from kerndrift_analysis.formats.records import SMALLEST, Boot, Metric, Printed, Result

ARTIFACT = "output.txt"
_NUMBER = r"\+?(\d{1,3}(,\d{3})+|\d*)(\.\d*)?([eE][-+]?\d+)?"
_COUNTED = "The guest's clock counts instructions, so no time or rate below is a real one."


class _Result(msgspec.Struct):
    outputs: list[str] = []


class _Frame(msgspec.Struct):
    result: _Result | None = None


class _Unreadable(Exception):
    pass


def _outputs(frames: bytes) -> Iterator[list[str]]:
    """Yield the outputs of each result's runs, of which the first may be the warm-up."""
    with suppress(msgspec.DecodeError):
        for line in frames.splitlines():
            if result := msgspec.json.decode(line, type=_Frame).result:
                yield result.outputs


def _cut_from(found: re.Match[str]) -> str:
    """Return the longer number that the group is part of, unless the pattern itself parts them."""
    start, end = found.span(1)
    for number in re.finditer(r"(\d{1,3}(,\d{3})+(?!\d)|\d+)(\.\d+)?([eE][-+]?\d+)?", found.string):
        is_cut = number.start() < start == found.start() or number.end() > end == found.end()
        if is_cut and number.start() < end and start < number.end():
            return number[0]
    return ""


def _value(figure: Printed, output: str) -> float:
    if not (found := [*re.finditer(figure.pattern, output, re.MULTILINE)]):
        raise _Unreadable(f"nothing that it printed matches '{figure.pattern}'. Mend --figure")
    text, value = (found[-1][1] or "").strip().rstrip(",."), 0.0
    if whole := _cut_from(found[-1]):
        raise _Unreadable(
            f"'{figure.pattern}' finds only '{text[:40]}' of '{whole[:40]}'. Let its group take "
            "the whole number"
        )
    with suppress(ValueError):
        value = float(text.replace(",", "")) if re.fullmatch(_NUMBER, text) else 0
    if not 1e9 * SMALLEST < value < 1e30:
        raise _Unreadable(
            f"'{figure.pattern}' finds '{text[:40]}', and a figure is a positive number with a "
            "decimal point. Mend --figure"
        )
    return value


def _with_figures(result: Result, figures: tuple[Printed, ...], outputs: list[str]) -> Result:
    metrics = {}
    for figure in figures:
        try:
            values = [_value(figure, output) for output in outputs[1:] or outputs]
        except _Unreadable as error:
            return structs.replace(result, status="failed", reason=str(error))
        value = statistics.median_low(values)
        metrics[figure.metric] = Metric(
            unit=figure.unit, better=figure.better, value=value, converged=True, median=value
        )
    if (first := metrics[figures[0].metric]).better == "higher":
        counted, slash, period = first.unit.rpartition("/")
        unit = f"ns for 1 {counted}" if slash and period in ("s", "sec") else f"1e9/({first.unit})"
        metrics[PRINTED_COST] = Metric(
            unit=unit, better="lower", value=1e9 / first.value, converged=True
        )
    return structs.replace(result, primary=figures[0].metric, metrics=result.metrics | metrics)


def taken(boot: Boot, frames: bytes) -> tuple[Boot, dict[str, bytes]]:
    """Return the boot with its commands' figures, and their output as an artifact."""
    tasks = {task.label: task for task in boot.request.benchmarks} if boot.request else {}
    if not any(task.program for task in tasks.values()):
        return boot, {}
    results, lines = list(boot.benchmarks), []
    for (place, result), outputs in zip(enumerate(results), _outputs(frames), strict=False):
        program = tasks[result.label].program
        if program and program.figures and result.status == "ok" and not boot.counted:
            results[place] = _with_figures(result, program.figures, outputs)
        for number, output in enumerate(outputs, 1):
            heading = f"==> {result.label}, run {number} <==", *[_COUNTED] * boot.counted
            lines += [*heading, output.rstrip("\n"), ""] if output else []
    text = {ARTIFACT: "\n".join(lines).encode()} if lines else {}
    return structs.replace(boot, benchmarks=tuple(results)), text
