"""Each operation against its size or its number of workers, for every variant."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import median_low

from msgspec import Struct

from ..base.groups import grouped
from ..compare.sides import Side
from ..formats.labels import label_of
from ..formats.metrics import DECLARED, TRANSFERS
from ..formats.records import Task
from .maps import Map


class Curve(Struct, frozen=True):
    side: int
    """Its place in the map."""
    points: list[tuple[int, float, int]]
    """Size or workers, the figure, and the map's row: -1 for the one worker that `rate` implies."""


class Operation(Struct, frozen=True):
    name: str
    unit: str
    metric: str
    curves: list[Curve]
    parameter: str = "Workers"
    by_size: bool = False


def _points(side: Side, rows: list[tuple[int, Task]], metric: str) -> list[tuple[int, float, int]]:
    points = []
    for row, task in rows:
        own = side.measured[task.label]
        if not own.good or own.failed or metric not in own.metrics:
            continue
        points.append((task.workers, median_low(r.metrics[metric].value for r in own.good), row))
        if metric == "rate" and len(points) == 1 and task.workers > 1:
            alone = (r.metrics[metric].value / r.metrics["efficiency"].value for r in own.good)
            points.insert(0, (1, median_low(alone) * 100 / task.workers, -1))
    return points


def _by_size(heat: Map, name: str, rows: list[tuple[int, Task]]) -> Iterator[Operation]:
    """Yield its cost in the map's first metric, for each unit that the sides have that in."""
    curves: dict[str, list[Curve]] = defaultdict(list)
    for place, side in enumerate(heat.sides):
        points, unit = [], ""
        for row, task in sorted(rows, key=lambda entry: entry[1].size):
            own = side.measured[task.label]
            if not own.failed and (read := [*filter(None, map(heat.lenses[0].read, own.good))]):
                points.append((task.size, median_low(metric.value for metric in read), row))
                unit = read[0].unit
        if points and all(value for _, value, _ in points):
            curves[unit].append(Curve(place, points))
    parameter = (rows[0][1].size_unit or "size").capitalize()
    for unit, drawn in curves.items():
        yield Operation(name, unit, heat.lenses[0].name, drawn, parameter, by_size=True)


def operations(heat: Map) -> list[Operation]:
    """Against workers: the rate of what was timed, and the transfers of what was counted."""
    tasks = {task.label: task for side in heat.sides for task in side.run.lock.benchmarks}
    rows = [(row, tasks[label]) for row, label in enumerate(heat.benchmarks)]
    swept = grouped((label_of(t.name, t.workers), (row, t)) for row, t in rows if t.swept)
    found = [one for name, own in swept.items() if own[1:] for one in _by_size(heat, name, own)]
    by_name = grouped(
        (label_of(t.name, 0, t.size * t.swept), (row, t)) for row, t in rows if t.workers
    )
    for name, own in by_name.items():
        own.sort(key=lambda entry: entry[1].workers)
        for metric in ("rate", TRANSFERS):
            each = (Curve(n, _points(side, own, metric)) for n, side in enumerate(heat.sides))
            if curves := [curve for curve in each if curve.points]:
                found.append(Operation(name, DECLARED[metric].unit, metric, curves))
    return found
