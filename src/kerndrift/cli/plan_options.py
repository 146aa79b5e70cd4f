"""The flags that stand for a plan's keys, and those that only say how to carry it out."""

import argparse
import re
from pathlib import Path

import msgspec

from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.base.groups import grouped

from ..spec import figures, limits
from ..spec import plan as plans
from ..spec.commands import Command
from .common import TARGETS, add_source_options, percentage, positive

_KEYS = (*plans.Plan.__struct_fields__, *plans.Lab.__struct_fields__)


def _size(text: str) -> tuple[str, list[int]]:
    name, _, sizes = text.rpartition("=")
    if re.search(r"\d,0\d", sizes):
        raise argparse.ArgumentTypeError(
            f"commas part the sizes in '{text}'. Write 1000, not 1,000"
        )
    if not name:
        raise ValueError(text)
    if not all(0 < size <= limits.SIZE for size in _workers(sizes)):
        raise argparse.ArgumentTypeError(f"bad size in '{text}'. Give 1 to {limits.SIZE:,}")
    return name.strip(), _workers(sizes)


_size.__name__ = "BENCH=N[,N]..."


def sizes_of(arguments: argparse.Namespace) -> dict[str, int | list[int]]:
    """A name that is given again gains sizes."""
    named = grouped((name, size) for name, sizes in arguments.sizes or () for size in sizes)
    return {name: sorted({*own}) if len({*own}) > 1 else own[0] for name, own in named.items()}


def _workers(text: str) -> list[int]:
    return [int(number) for number in re.split(r"[,;\s]+", text.strip(", "))]


_workers.__name__ = "N[,N]..."


def one_count(workers: list[int]) -> int:
    if len(set(workers)) > 1:
        raise InputError(f"this takes one number of workers. Give --workers {workers[0]}.")
    return workers[0]


def _pairs(texts: list[str] | None, flag: str, shape: str) -> dict[str, str]:
    for text in texts or ():
        if not re.match(r"[^=\s]+=", text):
            raise InputError(f"bad {flag} '{text}'. Write {flag} {shape}.")
    return {name: value for name, _, value in (text.partition("=") for text in texts or ())}


def add_lab_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("where and when (a plan's [lab])").add_argument
    add("--jobs", type=positive, metavar="N", help="count boots at once (all CPUs)")
    add("--fresh", action="store_const", const=True, help="reuse no counts from earlier runs")
    add("--executor", metavar="E", help="local (default) or slurm")
    add("--sbatch", action="append", metavar="OPTION", help="for Slurm: --sbatch=--partition=lab")
    add("--boot-method", metavar="M", help="on ssh://HOST: kexec, grub or auto (default)")
    add("--power-cycle", metavar="COMMAND", help="resets a machine whose kernel never came up")
    add("--ssh-config", metavar="FILE", help="in place of your own SSH config")


def add_measuring_options(parser: argparse.ArgumentParser, fixed_boots: bool = True) -> None:
    add = parser.add_argument_group("your own program as a benchmark").add_argument
    add("--command", action="append", metavar="NAME=LINE", help="a program and its arguments")
    add("--file", action="append", metavar="PATH", help="a file, folder or program that it needs")
    add("--env", action="append", metavar="NAME=VALUE", help="a variable of its environment")
    add("--cflags", metavar="FLAGS", help="for a C file: --cflags='-O2 -lnuma' (-O2 -static)")
    add(
        "--figure",
        action="append",
        metavar="NAME=REGEX",
        help="a figure that it prints, when timed",
    )
    add("--memory", type=int, metavar="MB", help="a guest's memory, if 640 MB is too little")
    if not parser.get_default("takes_plan"):
        add("--plan", type=Path, metavar="PLAN", help="take commands and settings from a plan")
    add = parser.add_argument_group("how to measure").add_argument
    add("--target", metavar="T", help=TARGETS)
    add("--cpu", metavar="NAME", help="a counted guest's CPU and model (haswell), or a .toml file")
    add("--cmdline", metavar="PARAMS", help="boot parameters for every variant")
    add("--kconfig", metavar="FILE", help="the .config that builds start from (default: small)")
    add("--fragment", dest="fragments", action="append", metavar="F", help="add to it: bpf, a file")
    add("--cc", metavar="COMPILER", help="what builds kernels (default: a gcc that suits them)")
    if fixed_boots:
        add("--boots", type=int, metavar="N", help="exactly this many boots of each variant")
    add("--max-boots", type=int, metavar="N", help="limit on the boots of a close call")
    add("--seed", type=int, metavar="N", help="another seed gives other boots (default 0)")
    add("--margin", type=percentage, metavar="PERCENT", help="what 'unchanged' is within (5)")
    add(
        "--size",
        dest="sizes",
        type=_size,
        action="append",
        metavar="BENCH=N",
        help="another size, or several: mprotect=1,10,100",
    )
    add(
        "--workers",
        type=_workers,
        action="extend",
        metavar="N[,N]...",
        help="workers of each benchmark in the set scaling (2), or CPUs for a command",
    )
    add("--samples", type=int, metavar="N", help="samples of each benchmark (default: its own)")
    add("--slices", type=int, metavar="N", help="passes of a timed boot over its benchmarks (8)")
    add("--paper", action="store_const", const=True, help="the paper's 10,000 samples of each")
    add("--k", type=int, metavar="N", help="K of K-best (5)")
    add("--tolerance", type=percentage, metavar="PERCENT", help="tolerance of K-best (5)")
    add("--raw", action="store_const", const=True, help="keep every sample")
    add("--counters", action="store_const", const=True, help="performance counters, when timed")
    add("--timeout", type=float, metavar="SECONDS", help="limit for each benchmark")
    add("--boot-timeout", type=float, metavar="SECONDS", help="limit for a kernel to start")
    add(
        "--machine-knobs",
        action="store_const",
        const=True,
        help="on target local, let configs set knobs of the whole machine for the run",
    )
    add("--time-budget", type=float, metavar="SECONDS", help="add no timed boots after so long")
    add("--out", type=Path, metavar="DIR", help="folder for the results; naming it again resumes")
    add_lab_options(parser)
    add_source_options(parser)


def plan_from(arguments: argparse.Namespace, **keys: object) -> plans.Plan:
    """Return the plan that the options say. Given `keys`, a file's own variants are dropped."""
    given = {key: getattr(arguments, key, None) for key in _KEYS}
    given["sizes"] = sizes_of(arguments) or None
    flags = {key: value for key, value in given.items() if value is not None}
    lines = _pairs(arguments.command, "--command", "NAME='PROGRAM ARGUMENTS'")
    env = _pairs(arguments.env, "--env", "NAME=VALUE")
    shared = {"files": tuple(arguments.file or ()), "env": env, "cflags": arguments.cflags or ""}
    if lines:
        flags["commands"] = {name: {"run": run} | shared for name, run in lines.items()}
        if named := getattr(arguments, "benchmarks", None):
            flags["benchmarks"] = [*named, *lines]
    if keys:
        flags |= dict.fromkeys(("kernels", "configs", "append", "variants"), ()) | keys
    like = msgspec.convert({"run": ""} | shared, Command) if any(shared.values()) else None
    plan = plans.make(arguments.plan, flags, like, [*map(figures.parse, arguments.figure or ())])
    if like and not (
        lines or plan.commands.keys() - plans.make(arguments.plan, {}).commands.keys()
    ):
        raise InputError(
            "--file, --env and --cflags belong to a command. Add --command NAME='PROGRAM'."
        )
    if arguments.workers and not any(task.workers for _, task in plan.sweep()):
        raise InputError(
            f"{', '.join(plan.patterns())} has no workers. Leave out --workers, or name a "
            "benchmark of the set scaling."
        )
    return plan
