"""Configs that attach BPF programs: a probe by name, a user's object, or probes by pattern."""

import re
import struct
from pathlib import Path

from kerndrift_analysis.base.errors import InputError, suggest
from kerndrift_analysis.formats.records import Attach, Config, Program

from ..host import program_cache
from . import catalog

OBJECT_NAME = "object.o"
_LARGEST_OBJECT = 64 << 20
_EM_BPF = 247
# Of an ELF header: the identification, the machine, and where its section headers lie.
_HEADER = struct.Struct("<6s12xH20xQ10xHH2x")


def probe_names() -> list[str]:
    known = catalog.benchmarks().values()
    return [b.name.removeprefix("probe-") for b in known if b.set == "probes" and b.control]


def of_probe(name: str) -> Config:
    known = probe_names()
    if (short := name.removeprefix("probe-")) not in known:
        hint = suggest(short, known, f"The probes are {', '.join(known)}.")
        raise InputError(f"no probe is named '{name}'. {hint}")
    return Config(name=f"probe={short}", attach=Attach(probe=short))


def _fault(path: Path) -> str:
    if not path.is_file():
        return "there is no such file"
    size = path.stat().st_size
    with path.open("rb") as stream:
        start = stream.read(_HEADER.size)
    if not start.startswith(b"\x7fELF"):
        return "it is no ELF file"
    if len(start) < _HEADER.size:
        return "it is cut short"
    kind, machine, offset, each, count = _HEADER.unpack(start)
    if kind != b"\x7fELF\x02\x01" or machine != _EM_BPF:
        return "it is not for little-endian BPF"
    if offset + each * count > size:
        return "it is cut short"
    return f"it is over {_LARGEST_OBJECT >> 20} MiB" * (size > _LARGEST_OBJECT)


def of_object(name: str) -> Config:
    """Return the config of a BPF object, of which the cache now has a copy."""
    path = Path(name).expanduser()
    try:
        fault = _fault(path)
    except OSError as error:
        fault = str(error.strerror)
    if fault:
        raise InputError(
            f"cannot use the BPF object '{name}': {fault}. Name a file made by clang -target bpf."
        )
    copy = program_cache.add({OBJECT_NAME: path.resolve()})
    attach = Attach(object=str(path.absolute()), sha256=copy.sha256)
    return Config(name=f"bpf={name}", attach=attach)


def copy_of(attach: Attach) -> Path:
    return program_cache.folder(Program(sha256=attach.sha256)) / OBJECT_NAME


def restore(attach: Attach) -> None:
    """Copy a run's object into the cache again, if that has lost it."""
    copy = Program(sha256=attach.sha256)
    if attach.object and not program_cache.has(copy):
        of_object(attach.object)
        if not program_cache.has(copy):
            raise InputError(
                f"{attach.object} has changed since this run began. Start a new run with another "
                "--out."
            )


def validate(attach: Attach, path: Path) -> None:
    """Check the table `attach` of a config's file."""
    patterns = (*attach.functions, *attach.tracepoints)
    if attach.probe or attach.object or attach.sha256 or not 0 < len(patterns) <= 64:
        raise InputError(
            f"config {path} has a bad [attach]. Give it up to 64 functions and tracepoints; for "
            "anything else, use --config probe=NAME or bpf=FILE.o."
        )
    word = r"[\w.*?\[\]!-]{1,100}"
    for listed, form, example in (
        (attach.functions, rf"(\{{fs\}})?{word}", "vfs_* or {fs}_create"),
        (attach.tracepoints, f"{word}:{word}", "sched:*"),
    ):
        for pattern in listed:
            if not re.fullmatch(form, pattern, re.ASCII):
                raise InputError(
                    f"config {path} has a bad pattern {pattern!r}. Write one like {example}."
                )


def require_one(change: tuple[Config, ...]) -> None:
    names = [config.name for config in change if config.attach]
    if len(names) > 1:
        raise InputError(
            f"{names[0]} and {names[1]} both attach BPF programs, whose costs could not be told "
            "apart. Give each its own --config."
        )
