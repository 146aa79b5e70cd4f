"""The metrics, each declared by a file here. The Makefile makes the C programs' list of them."""

from pathlib import Path
from typing import Literal

import msgspec

_FOLDER = Path(__file__).parent


class Declaration(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: str = ""
    """By default that of its file."""
    meaning: str = ""
    """For a reader of the report."""
    unit: str
    external_unit: str = ""
    """For an app or a command, if that differs."""
    better: Literal["lower", "higher"]
    exact: bool
    """Whether a boot with the same seed gives the same figure. Such a figure is a count."""
    measured_by: Literal["harness", "plugin", "simulator", "analysis"]


_FILES = {p: msgspec.toml.decode(p.read_bytes(), type=Declaration) for p in _FOLDER.glob("*.toml")}
DECLARED = {one.name or path.stem: one for path, one in _FILES.items()}
EVENTS = tuple((_FOLDER / "costly_events.txt").read_text().splitlines()[1:])
SIMULATED = tuple(sorted(n for n, one in DECLARED.items() if one.measured_by == "simulator"))
KERNEL_ONLY = DECLARED["instructions"].external_unit
WAITED = "waited"
TRANSFERS = "transfers"
IPIS = "ipis"
USER_INSTRUCTIONS = "user_instructions"
SPINNING = "spinning"
MODELLED = "modelled"
MODELLED_NS = DECLARED[MODELLED].unit
MODELLED_CYCLES = "modelled cycles"
SEARCHABLE = (
    "time",
    *(n for n, one in sorted(DECLARED.items()) if one.exact and n != MODELLED_CYCLES),
)
"""What a bisection can be asked to go by."""
PRINTED = "printed"
"""What the names of the figures that a command prints start with."""
PRINTED_COST = "printed_inverse"
"""Where more of the first of those is better: a billion divided by it, for searches to go by."""
PRIMARY = "primary"
"""Each benchmark's own metric. It is what programs get unless they ask for another."""
HEADLINE = "headline"
"""What people get: modelled time where the CPU was simulated, and else the primary metric."""


def is_exact(name: str) -> bool:
    """One that is not declared, as an imported one, counts as noisy."""
    return name in DECLARED and DECLARED[name].exact


def is_exact_unit(unit: str) -> bool:
    """For a stored search, which names only the unit of its metric."""
    exact = (one for one in DECLARED.values() if one.exact)
    return bool(unit) and any(unit in (one.unit, one.external_unit) for one in exact)
