"""Making runs of what other programs measured."""

from pathlib import Path

from ..base import inputs
from ..base.errors import InputError
from ..formats import stored
from . import hyperfine, measurements
from .lebench import conversion, reading
from .lebench.conversion import Imported
from .lebench.names import Test


def read(paths: list[Path], created: str) -> Imported:
    measurements.require_few(len(paths), measurements.MOST_KERNELS, "kernels")
    sheets, timings, kernels = [], [], 0
    for path in paths:
        with inputs.reading(path, "Name LEBench's CSV or hyperfine's JSON"):
            data = inputs.content(path, stored.LARGEST)
        if hyperfine.is_json(path, data):
            timings.append(hyperfine.read(path, data))
        else:
            sheets.append(reading.read(path, data))
            kernels += len(sheets[-1].columns)
            measurements.require_few(kernels, measurements.MOST_KERNELS, "kernels")
    if not timings:
        return conversion.convert(sheets, created)
    if sheets:
        raise InputError(
            f"{timings[0].file} is hyperfine's and {sheets[0].columns[0].file} is LEBench's, "
            "which measure different things. Import one kind at a time."
        )
    run = measurements.run_of(timings, "hyperfine", created)
    tests = tuple(Test(task.name, task.name) for task in run.lock.benchmarks)
    return Imported(run, tests, tuple(hyperfine.notes(timings)))
