"""Reading what `hyperfine --export-json` writes: a file is one kernel, a command one benchmark."""

import re
import statistics
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct

from ..base import inputs
from ..base.errors import InputError
from ..base.inputs import Unreadable
from ..formats import stored
from ..formats.records import Metric, Result
from . import measurements
from .measurements import Measurement

_ONE_BOOT = (
    "Each file is one boot: hyperfine's runs share a boot and do not take turns, so they cannot "
    "tell a kernel's change from the machine's noise. For a verdict, use kerndrift run --command."
)
_NEWEST_SCHEMA = 2
_MOST_RUNS = 1_000_000

_Seconds = Annotated[float, Meta(ge=0, le=1e9)]
_Name = Annotated[str, Meta(max_length=8192)]


class _Schema(Struct):
    schema_version: int = 1


class _Parameter(Struct):
    value: _Name


class _Time(Struct, gc=False):
    value: _Seconds
    unit: Literal["second"]


class _Run(Struct, gc=False):
    time_wall_clock: _Time
    exit_code: int | None = 0
    """Null after a signal."""


class _Command(Struct, gc=False):
    command: _Name
    name: _Name | None = None
    parameters: dict[_Name, _Name | _Parameter] | None = None
    environment: dict[_Name, _Name] | None = None
    measurements: tuple[_Run, ...] = ()
    """Since hyperfine 2.0, in place of the two lists below."""
    times: list[_Seconds] | None = None
    exit_codes: tuple[int | None, ...] = ()


class _Export(Struct):
    results: list[_Command]


def _result(name: str, command: _Command) -> Result:
    seconds = command.times or [run.time_wall_clock.value for run in command.measurements]
    if len(seconds) > _MOST_RUNS:
        raise Unreadable(f"a command has over the limit of {_MOST_RUNS:,} runs")
    codes = command.exit_codes or [run.exit_code for run in command.measurements]
    if bad := [code for code in codes if code != 0]:
        how = "a signal" if bad[0] is None else f"exit status {bad[0]}"
        reason = f"{len(bad):,} of {len(codes):,} runs failed, the first with {how}"
        return Result(name=name, status="failed", reason=reason, external=True)
    if not seconds:
        raise Unreadable(f"it has no times for '{name[:60]}'")
    times = sorted(round(time * 1e9, 3) for time in seconds)
    median, p99 = statistics.median(times), times[round((len(times) - 1) * 0.99)]
    # The median, as for a command that kerndrift runs itself.
    time = Metric.of("time", median, times, median=median, p99=p99)
    return Result(
        name=name,
        status="ok",
        samples=len(times),
        primary="time",
        metrics={"time": time, "time_mean": Metric.of("time", statistics.fmean(times))},
        external=True,
    )


def _names(commands: Sequence[_Command]) -> list[str]:
    """Return each command's name, with its parameters where only those set it apart."""
    plain = [command.name or command.command for command in commands]
    repeats, names = Counter(plain), []
    for name, command in zip(plain, commands, strict=True):
        settings = " ".join(
            f"{key}={value if isinstance(value, str) else value.value}"
            for key, value in (command.parameters or command.environment or {}).items()
        )
        names.append(f"{name} ({settings})" if repeats[name] > 1 and settings else name)
    return list(measurements.numbered(names))


def _label(path: Path) -> str:
    """Name the kernel after the file, which says nothing else about it."""
    return re.sub(r"(?i)(?<=[^/])\.json(\.\w+)?$", "", str(path))


def is_json(path: Path, data: bytes) -> bool:
    """Its name counts too, so that a damaged file is not refused as a CSV."""
    start = inputs.text(data[:4096], errors="replace").lstrip()
    return path.suffix.lower() == ".json" or start.startswith(("{", "["))


def notes(timings: Sequence[Measurement]) -> list[str]:
    found = [
        f"{one.file}: {result.name} has no figure, as {result.reason}"
        for one in timings
        for result in one.results
        if result.status != "ok"
    ]
    names = [{result.name for result in one.results} for one in timings]
    if len(names) == 1:
        found.append("A file is one kernel. To compare kernels, import a file of each together.")
    elif not set.intersection(*names):
        found.append("No command is in every file. Give like commands one --command-name.")
    return [*found, _ONE_BOOT]


def read(path: Path, data: bytes) -> Measurement:
    try:
        data = stored.prepared(data, stored.SMALL_OBJECT)
        if (version := stored.decode(data, _Schema).schema_version) > _NEWEST_SCHEMA:
            raise InputError(
                f"{path} has hyperfine's schema {version}, and this kerndrift reads up to "
                f"{_NEWEST_SCHEMA}. Upgrade kerndrift."
            )
        if not (commands := stored.decode(data, _Export).results):
            raise Unreadable("it has no results")
        measurements.require_few(len(commands), measurements.MOST_TESTS, f"commands in {path}")
        return Measurement(_label(path), path, "", tuple(map(_result, _names(commands), commands)))
    except Unreadable as error:
        raise InputError(
            f"cannot import {path}: {error}. Name a file that hyperfine --export-json wrote."
        ) from error
