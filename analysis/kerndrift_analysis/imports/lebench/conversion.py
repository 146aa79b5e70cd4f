"""Making a run of LEBench's columns: each is a variant with one boot."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from kerndrift_analysis.formats.records import Metric, Result
from kerndrift_analysis.formats.runs import Run

from .. import measurements
from ..measurements import Measurement
from .names import Test
from .reading import Column, Row, Sheet


@dataclass(frozen=True)
class Imported:
    run: Run
    tests: tuple[Test, ...]
    notes: tuple[str, ...]


def _result(test: Test, figures: dict[Row, float | None]) -> Result:
    values = {}
    for average, suffix in ((False, ""), (True, "_mean")):
        rows = {row.child: value for row, value in figures.items() if row.average == average}
        parent, child = rows.get(False), rows.get(True)
        # As in our own benchmarks, a fork has taken place once the parent or the child runs.
        if parent is not None:
            values[f"time{suffix}"] = parent if child is None else min(parent, child)
        if child is not None:
            values |= {} if parent is None else {f"parent{suffix}": parent}
            values[f"child{suffix}"] = child
    # LEBench does not say whether its K-best converged.
    metrics = {name: Metric.of("time", value) for name, value in values.items()}
    if "time" not in metrics:
        reason = "the imported file has no K-best for it"
        return Result(
            name=test.benchmark, size=test.size, status="skipped", reason=reason, metrics=metrics
        )
    return Result(name=test.benchmark, size=test.size, status="ok", primary="time", metrics=metrics)


def _results(column: Column) -> tuple[Result, ...]:
    groups: dict[str, dict[Row, float | None]] = defaultdict(dict)
    for row, value in column.figures.items():
        groups[row.test.benchmark][row] = value
    return tuple(_result(next(iter(rows)).test, rows) for rows in groups.values())


def convert(sheets: Sequence[Sheet], created: str) -> Imported:
    columns = [column for sheet in sheets for column in sheet.columns]
    tests = {row.test.benchmark: row.test for column in columns for row in column.figures}
    notes = [note for sheet in sheets for note in sheet.notes]
    measured = [Measurement(c.label, c.file, c.label, _results(c)) for c in columns]
    run = measurements.run_of(measured, "clock_gettime", created)
    for variant, one in zip(run.lock.variants, measured, strict=True):
        if variant.name != one.label:
            notes.append(f"{one.file}: {one.label} again, kept apart as '{variant.name}'")
        if empty := [result.name for result in one.results if result.status != "ok"]:
            notes.append(f"{one.file}: {variant.name} has no K-best for {', '.join(empty)}")
    return Imported(run, tuple(tests.values()), tuple(notes))
