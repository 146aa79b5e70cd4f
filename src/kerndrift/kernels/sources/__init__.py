"""Turn kernel names into kernels in the store.

A source is a module here whose name does not start with an underscore. It answers to the names
that start with its own and a colon, through `resolve(name, options) -> list[Kernel]`, and may
offer `available(options) -> list[Listing]`. URLs go to `url`, and all other names to `path`.
One that compiles its kernels sets `BUILDS`, and applies the options' configs.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType

from msgspec import Struct

from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.formats.records import Config, Kernel


def _say_nothing(line: str) -> None:
    pass


@dataclass(frozen=True)
class Machine:
    """A lab machine that kernels must suit."""

    host: str
    flavour: str
    """Of Debian's kernels."""
    kconfig: str
    """The file that its builds start from, which is absent if it has no config to give."""
    modules: tuple[str, ...]
    """Those that it has been seen to load."""


@dataclass(frozen=True)
class Options:
    mirror: str | None = None
    """A Debian mirror. By default KERNDRIFT_MIRROR, else the one that apt is set up with."""
    offline: bool = False
    refresh: bool = False
    """Read the mirror's package lists again, however recent the last reading."""
    say: Callable[[str], None] = _say_nothing
    """Receives progress lines and warnings."""
    kconfig: str = "small"
    """What builds start from: a shipped config's name, or a file."""
    fragments: tuple[str, ...] = ()
    cc: str = ""
    """What builds them. By default gcc."""
    configs: tuple[Config, ...] = ()
    beside_worktree: bool = False
    """A work tree's changes are being measured too, so they need no warning."""
    machine: Machine | None = None
    """With one, kernels are stored with their modules."""


class Listing(Struct, frozen=True, kw_only=True):
    """A kernel that can be named."""

    name: str
    origin: str
    cached: bool


def _module(source: str) -> ModuleType:
    return import_module(f"{__name__}.{source.replace('-', '_')}")


def _source_of(name: str) -> ModuleType:
    prefix, colon, rest = name.partition(":")
    if colon and prefix in source_names():
        return _module(prefix)
    return _module("url" if prefix.isalpha() and rest.startswith("//") else "path")


def resolve(name: str, options: Options) -> list[Kernel]:
    """Put the kernels that `name` stands for into the store, or raise InputError."""
    kernels: list[Kernel] = _source_of(name).resolve(name, options)
    return kernels


def builds(name: str) -> bool:
    return hasattr(_source_of(name), "BUILDS")


def available(options: Options) -> list[Listing]:
    """List the kernels that the sources offer, without downloading any."""
    modules = map(_module, source_names())
    return [row for m in modules if hasattr(m, "available") for row in m.available(options)]


def source_names() -> list[str]:
    return sorted(path.stem.replace("_", "-") for path in Path(__file__).parent.glob("[!_]*.py"))


def split_checksum(name: str) -> tuple[str, str | None]:
    """Split `#sha256=HEX` off the end of a name."""
    rest, mark, checksum = name.rpartition("#sha256=")
    if not mark:
        return name, None
    if not re.fullmatch(r"[0-9a-fA-F]{64}", checksum):
        raise InputError(
            f"'{checksum}' after {rest} is no SHA-256 checksum. "
            "Give the 64 hexadecimal digits that sha256sum prints."
        )
    return rest, checksum.lower()
