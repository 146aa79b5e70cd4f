"""From a kernel's name to an image in the cache: fetched, unpacked or built."""

from collections.abc import Callable
from dataclasses import dataclass

from kerndrift_analysis.formats.records import Config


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
    say: Callable[[str], None] = lambda line: None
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
