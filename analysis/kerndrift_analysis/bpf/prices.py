"""What each helper and each kind of instruction costs on one kernel. The estimator reads this."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from ..base.groups import grouped
from ..base.text import figure, first
from ..formats.records import FORMAT, Figure

Kind = Literal[
    "entry",  # the prologue and the epilogue of a program
    "call",  # a call of a BPF function, with its prologue and epilogue
    "alu",  # moves, additions, logic, shifts by a constant, loads of a constant
    "slow_alu",  # multiplications, shifts by a register, byte swaps
    "divide",
    "load",
    "context",  # a load from, or a store to, the context, which the kernel rewrites
    "kernel_load",  # through a pointer of the kernel's, in fentry and the like
    "store",
    "atomic",
    "jump",
    "packet",  # LD_ABS and LD_IND
]
SizeFrom = Literal["", "r1", "r2", "r3", "r4", "r5", "key", "value", "key+value"]


class Range(Struct, frozen=True, kw_only=True):
    best: Figure
    worst: Figure


class Price(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One call of a helper, without the instructions that set up its arguments."""

    name: str
    """Without `bpf_`."""
    case: str = ""
    """What sets it apart from the helper's other prices, such as a miss. All cases are covered."""
    map_type: str = ""
    """As libbpf spells it, where that matters. A map of a type without a price is unmeasured."""
    size: int = 0
    size_from: SizeFrom = ""
    """Where a call's size is read, if that matters: an argument, or the map's definition."""
    per_iteration: bool = False
    """For a helper with a callback: what each round adds, with a callback that only returns."""
    contended: bool = False
    """With a second CPU working on the same map."""
    best: Figure
    average: Figure
    worst: Figure


class Prices(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    variant: str
    release: str = ""
    target: str = ""
    unit: str
    instructions: dict[Kind, Range]
    helpers: tuple[Price, ...]
    unmeasured: dict[str, str] = {}
    """By benchmark: why it has no price."""


def _label(price: Price) -> str:
    notes = [price.map_type, price.case, "each round" * price.per_iteration]
    return ", ".join(filter(None, [price.name, *notes]))


def lines(prices: Prices) -> Iterator[str]:
    yield f"{prices.variant} ({prices.release}) on {prices.target}, in {prices.unit}"
    rows = [("Helper", "Bytes", "Best", "Average", "Worst")]
    rows += [
        (_label(p), str(p.size or ""), figure(p.best), figure(p.average), figure(p.worst))
        for p in prices.helpers
    ]
    rows += [("",) * 5, ("Instruction", "", "Best", "", "Worst")]
    rows += [(k, "", figure(r.best), "", figure(r.worst)) for k, r in prices.instructions.items()]
    width = max(len(row[0]) for row in rows)
    yield ""
    for label, size, *figures in rows:
        yield f"{label:{width}} {size:>5}{''.join(f' {text:>8}' for text in figures)}".rstrip()
    by_reason = grouped((reason, name) for name, reason in prices.unmeasured.items())
    if by_reason:
        yield from ("", "Unmeasured")
    yield from (f"{first(names)}: {reason}" for reason, names in by_reason.items())
