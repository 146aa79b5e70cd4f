"""Go's benchmark text, for benchstat: a line for each benchmark in each boot."""

import re
from collections.abc import Iterable
from itertools import groupby

from ..base.text import printable
from ..formats.records import Metric
from . import Document, Source
from ._figures import exactly, measured


def _word(text: str) -> str:
    return re.sub(r"\s", "_", printable(text))


def _names(benchmarks: Iterable[str]) -> dict[str, str]:
    """Return a name of its own for each, with nothing that benchstat takes for a CPU count."""
    names: dict[str, str] = {}
    taken = set()
    # Those that can keep their names choose first.
    spelled = {
        name: re.sub(r"-(?=[0-9]+$)|(?<=/gomaxprocs)=", "_", _word(name)) for name in benchmarks
    }
    for benchmark, name in sorted(spelled.items(), key=lambda pair: pair[0] != pair[1]):
        while name in taken:
            name += "_"
        taken.add(name)
        names[benchmark] = name
    return names


def _unit(name: str, metric: Metric) -> str:
    """Return a unit that tells the metric too, since Go's format has no other name for it."""
    words = metric.unit.split()
    if name not in ("time", "throughput", *words):
        words.insert(0, name)
    return _word("-".join(words)) + "/op" * ("/" not in metric.unit)


def write(source: Source) -> Document:
    entries, notes = measured(source.shown)
    names = _names(task.name for task in source.run.lock.benchmarks)
    units, lines = {}, []
    for variant, group in groupby(entries, lambda entry: entry.side.name):
        own = list(group)
        target = own[0].side.variant.target
        lines += ["", f"target: {printable(target)}", f"variant: {printable(variant)}"]
        for result in (result for entry in own for result in entry.results):
            # What follows `Benchmark` must be a capital, so the name as typed comes below that.
            workers = f"/size={result.size}" * result.swept
            workers += f"/workers={result.workers}" * bool(result.workers)
            fields = [f"BenchmarkLinux/{names[result.name]}{workers}", str(result.samples or 1)]
            for name in dict.fromkeys([result.primary, *result.metrics]):
                metric = result.metrics[name]
                units[_unit(name, metric)] = metric.better
                fields.append(f"{exactly(metric.value)} {_unit(name, metric)}")
            lines.append("\t".join(fields))
    head = [f"Unit {unit} better={better}" for unit, better in units.items()]
    return Document("\n".join([*head, *lines]) + "\n", notes)
