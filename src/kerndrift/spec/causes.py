"""The shipped list of known causes and debug options."""

import functools

from kerndrift_analysis.audit.causes import Cause, Known

from ..host.paths import data_dir
from . import tomlfile


@functools.cache
def known() -> Known:
    return tomlfile.read(data_dir("configs") / "causes" / "known.toml", Known, "list of causes")


def load() -> tuple[Cause, ...]:
    """Return the paper's causes in its order, then today's."""
    return known().causes
