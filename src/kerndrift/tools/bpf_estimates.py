"""Running the estimator on a BPF object, with prices from a file or from kernels."""

import argparse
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


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("object", type=Path, metavar="OBJECT", help="what clang -O2 -g -target bpf made")
    add("--prices", type=Path, metavar="FILE", help="a run or the JSON of bpf helpers; no boot")
    add("--program", action="append", metavar="NAME", help="only this one (default: all)")
    add("--contended", action="store_true", help="allow for a second CPU working on the maps")
    bpf_prices.add_options(parser)


def _programs(arguments: argparse.Namespace, prices: Sequence[Prices]) -> list[tuple[Program, ...]]:
    path, whole = arguments.object, getattr(arguments, "whole_path", False)
    request = msgspec.json.encode(
        {"prices": prices, "contended": arguments.contended, "whole_path": whole}
    )
    done = subprocess.run([binary("kerndrift-estimate"), path], input=request, capture_output=True)
    if done.returncode < 0:
        raise InputError(f"{path} is so damaged that reading it crashed. Compile it again.")
    if done.returncode:
        raise InputError(done.stderr.decode(errors="replace").strip())
    return msgspec.json.decode(done.stdout, type=list[tuple[Program, ...]])


def _stored(path: Path) -> list[Prices]:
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


def _check_object(arguments: argparse.Namespace) -> None:
    """Refuse a bad object or program name before any kernel is booted for it."""
    free = Prices(variant="", unit="", instructions={}, helpers=())
    names = [program.name for program in _programs(arguments, [free])[0]]
    for name in arguments.program or ():
        if name not in names:
            raise InputError(
                f"{arguments.object} has no program '{name}'. It has {', '.join(names)}."
            )


def estimates(arguments: argparse.Namespace) -> list[Estimate]:
    if arguments.prices and (arguments.kernels or arguments.variants):
        raise InputError("--prices takes the place of a kernel. Give one or the other.")
    if arguments.program or not arguments.prices:
        _check_object(arguments)
    prices = _stored(arguments.prices) if arguments.prices else bpf_prices.measure(arguments)
    for one in prices if arguments.contended else ():
        if not any(price.contended for price in one.helpers):
            raise InputError(
                f"{one.variant} has no prices under contention. Measure on a timed target with "
                "two CPUs, or leave out --contended."
            )
    wanted = arguments.program
    found = _programs(arguments, prices)
    return [
        Estimate(
            variant=one.variant,
            unit=one.unit,
            programs=tuple(p for p in programs if not wanted or p.name in wanted),
        )
        for one, programs in zip(prices, found, strict=True)
    ]
