"""Making a run of figures that another program measured. Each kernel has one boot."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..base.errors import InputError
from ..compare.sides import IMPORTED
from ..formats.records import Boot, Clock, Environment, Kernel, Lock, Request, Result, Task, Variant
from ..formats.runs import Run

MOST_KERNELS = 256
MOST_TESTS = 1000


@dataclass(frozen=True)
class Measurement:
    """What one file, or one column of it, says of one kernel."""

    label: str
    file: Path
    release: str
    results: tuple[Result, ...]


def numbered(labels: Sequence[str]) -> Iterator[str]:
    """Yield the labels, numbering any repeat: nothing says that it is of the same thing."""
    taken, repeats = set(labels), Counter[str]()
    for label in labels:
        repeats[label] += 1
        name = label
        while repeats[label] > 1 and (name := f"{label} ({repeats[label]})") in taken:
            repeats[label] += 1
        taken.add(name)
        yield name


def require_few(count: int, most: int, what: str) -> None:
    if count > most:
        raise InputError(f"cannot import {count:,} {what}, over the limit of {most:,}. Split them.")


def run_of(measurements: Sequence[Measurement], clock: str, created: str) -> Run:
    sizes = {result.name: result.size for one in measurements for result in one.results}
    require_few(len(sizes), MOST_TESTS, "tests")
    names = numbered([one.label for one in measurements])
    variants = tuple(
        Variant(
            name=name,
            target=IMPORTED,
            kernel=Kernel(name=name, sha256="", release=one.release, origin=str(one.file)),
        )
        for name, one in zip(names, measurements, strict=True)
    )
    lock = Lock(
        created=created,
        plan={"import": list(dict.fromkeys(str(one.file) for one in measurements))},
        variants=variants,
        benchmarks=tuple(Task(name=name, size=size) for name, size in sizes.items()),
    )
    boots = []
    for variant, one in zip(variants, measurements, strict=True):
        tasks = tuple(Task(name=result.name, size=result.size) for result in one.results)
        boots.append(
            Boot(
                request=Request(variant=variant, benchmarks=tasks, settings=lock.settings, seed=0),
                environment=Environment(release=one.release),
                clock=Clock(source=clock, unit="ns", ticks_per_unit=1, step=1, overhead=0),
                benchmarks=one.results,
            )
        )
    return Run(lock, tuple(boots))
