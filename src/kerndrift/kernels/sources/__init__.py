"""Turn kernel names into kernels in the store.

A source is a module here whose name does not start with an underscore. It answers to the names
that start with its own and a colon, through `resolve(name, options) -> list[Kernel]`, and may
offer `available(options) -> list[Listing]`. URLs go to `url`, and all other names to `path`.
One that compiles its kernels sets `BUILDS`, and applies the options' configs.
"""

import re
from types import ModuleType

from msgspec import Struct

from kerndrift_analysis.base import discovery
from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.formats.records import Config as Config
from kerndrift_analysis.formats.records import Kernel

from .. import Options


class Listing(Struct, frozen=True, kw_only=True):
    """A kernel that can be named."""

    name: str
    origin: str
    cached: bool


def _source_of(name: str) -> ModuleType:
    prefix, colon, rest = name.partition(":")
    if colon and prefix in source_names():
        return discovery.load(__name__, prefix)
    return discovery.load(__name__, "url" if prefix.isalpha() and rest.startswith("//") else "path")


def resolve(name: str, options: Options) -> list[Kernel]:
    """Put the kernels that `name` stands for into the store, or raise InputError."""
    kernels: list[Kernel] = _source_of(name).resolve(name, options)
    return kernels


def builds(name: str) -> bool:
    return hasattr(_source_of(name), "BUILDS")


def available(options: Options) -> list[Listing]:
    """List the kernels that the sources offer, without downloading any."""
    modules = (discovery.load(__name__, name) for name in source_names())
    return [row for m in modules if hasattr(m, "available") for row in m.available(options)]


def source_names() -> list[str]:
    return discovery.names(__name__)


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
