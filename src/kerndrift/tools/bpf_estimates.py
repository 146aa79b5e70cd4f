"""Running the estimator on a BPF object, with prices from a file or from kernels."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

import msgspec

from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.bpf.estimates import Estimate, Program
from kerndrift_analysis.bpf.prices import Prices
from kerndrift_analysis.formats import runs

from ..host.paths import binary
from . import bpf_prices


class _PriceFile(msgspec.Struct):
    prices: list[Prices]


def _programs(path: Path, prices: Sequence[Prices], **how: bool) -> list[tuple[Program, ...]]:
    request = msgspec.json.encode({"prices": prices, "contended": False, "whole_path": False} | how)
    done = subprocess.run([binary("kerndrift-estimate"), path], input=request, capture_output=True)
    if done.returncode < 0:
        raise InputError(f"{path} is so damaged that reading it crashed. Compile it again.")
    if done.returncode:
        raise InputError(done.stderr.decode(errors="replace").strip())
    return msgspec.json.decode(done.stdout, type=list[tuple[Program, ...]])


def stored_prices(path: Path) -> list[Prices]:
    if path.is_dir():
        found = bpf_prices.prices_in(runs.load(path))
    else:
        try:
            found = runs.read_stored(path, _PriceFile).prices
        except InputError as error:
            problem = str(error).partition(". Name a run")[0]
            raise InputError(f"{problem}. Name the output of kerndrift bpf helpers.") from error
    if not any(prices.helpers for prices in found):
        raise InputError(f"{path} holds no prices. Name the output of kerndrift bpf helpers.")
    return found


def check_object(path: Path, wanted: Sequence[str]) -> None:
    """Refuse a bad object or program name before any kernel is booted for it."""
    free = Prices(variant="", unit="", instructions={}, helpers=())
    names = [program.name for program in _programs(path, [free])[0]]
    for name in wanted:
        if name not in names:
            raise InputError(f"{path} has no program '{name}'. It has {', '.join(names)}.")


def estimates(
    path: Path, prices: Sequence[Prices], wanted: Sequence[str], contended: bool, whole_path: bool
) -> list[Estimate]:
    for one in prices if contended else ():
        if not any(price.contended for price in one.helpers):
            raise InputError(
                f"{one.variant} has no prices under contention. Measure on a timed target with "
                "two CPUs, or leave out --contended."
            )
    found = _programs(path, prices, contended=contended, whole_path=whole_path)
    return [
        Estimate(
            variant=one.variant,
            unit=one.unit,
            programs=tuple(p for p in programs if not wanted or p.name in wanted),
        )
        for one, programs in zip(prices, found, strict=True)
    ]
