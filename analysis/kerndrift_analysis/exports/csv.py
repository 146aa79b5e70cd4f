"""Tidy CSV: a row for each metric of each benchmark in each boot."""

from collections.abc import Iterator

from ..base.spreadsheets import to_csv
from ..compare.sides import Side
from ..formats import labels
from . import Document, Source
from ._figures import entries_of, hindrance

_Row = dict[str, str | float | None]
_COLUMNS = (
    *("variant", "target", "release", "boot", "seed", "benchmark", "size", "status", "reason"),
    *("metric", "primary", "unit", "better", "value", "min", "median", "p99", "samples"),
    "workers",
)


def _rows(side: Side) -> Iterator[_Row]:
    variant: _Row = {"variant": side.name, "target": side.variant.target}
    hindered = hindrance(side)
    for number, boot in enumerate(side.boots, 1):
        where = variant | {
            "release": boot.environment.release if boot.environment else None,
            "boot": number,
            "seed": boot.request.seed if boot.request else None,
        }
        if boot.status != "ok":
            yield where | {"status": boot.status, "reason": boot.reason}
        for result in boot.benchmarks:
            status, reason = hindered or (result.status, result.reason)
            what: _Row = {"benchmark": result.name, "size": result.size, "samples": result.samples}
            what["workers"] = result.workers
            row = where | what | {"status": status, "reason": reason}
            if not result.metrics:
                yield row
            for name, metric in result.metrics.items():
                yield row | {
                    "metric": name,
                    "primary": str(name == result.primary).lower(),
                    "unit": metric.unit,
                    "better": metric.better,
                    "value": metric.value,
                    "min": metric.min,
                    "median": metric.median,
                    "p99": metric.p99,
                }
    for entry in entries_of(side):
        if not side.results(entry.benchmark):
            name, workers, size = labels.split(entry.benchmark)
            yield variant | {
                "benchmark": name,
                "workers": workers,
                "size": size or "",
                "status": entry.status,
                "reason": entry.reason,
            }


def write(source: Source) -> Document:
    rows = (row for side in Side.all(source.shown) for row in _rows(side))
    return Document(to_csv([_COLUMNS, *([row.get(name) for name in _COLUMNS] for row in rows)]))
