"""A patch series: what each commit moved, against its parent."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from ..base.text import few, limited, percent
from ..formats.metrics import DECLARED
from .cell_text import claim
from .sides import Pair
from .verdicts import Cell, without_sharing

_DECIDED = ("slower", "faster")
_MOST_NAMED = 6


class Patch(Struct, frozen=True, kw_only=True):
    commit: str
    description: str
    """As kernel developers cite a commit."""
    variant: str
    slower: tuple[str, ...]
    faster: tuple[str, ...]
    undecided: tuple[str, ...]
    """These are labels of benchmarks."""
    changes: tuple[str, ...]
    """In words, the largest first."""
    absence: str = ""
    """Why it has no figures."""


def _in_words(cell: Cell) -> Iterator[str]:
    own, modelled = without_sharing(cell), cell.modelled
    if modelled and modelled.decides and modelled.verdict in _DECIDED:
        yield claim(modelled.verdict, DECLARED["modelled"].unit, modelled.change)
    elif own.verdict in _DECIDED:
        is_other = modelled and not cell.instructions and modelled.verdict in _DECIDED
        also = f" ({percent(modelled.change)} in modelled time)" if modelled and is_other else ""
        yield claim(own.verdict, own.unit, own.change) + also
    for metric, aside in cell.asides().items():
        if aside.verdict in _DECIDED:
            yield claim(aside.verdict, DECLARED[metric].unit)


def patches(pairs: Sequence[Pair], cells: Sequence[Cell]) -> list[Patch]:
    """Return nothing unless the pairs are commits with their parents."""
    found = []
    for base, new in pairs:
        parent, kernel = base.variant.kernel, new.variant.kernel
        if not (parent and kernel and kernel.parent and parent.pinned.endswith(kernel.parent)):
            continue
        own = [cell for cell in cells if (cell.base, cell.new) == (base.name, new.name)]
        own.sort(key=lambda cell: -abs(cell.change or 0))
        said = ((cell.label, " and ".join(_in_words(cell))) for cell in own)
        is_missing = all(cell.verdict == "missing" for cell in own)
        found.append(
            Patch(
                commit=kernel.pinned.rpartition("@")[2],
                description=kernel.origin.rpartition('") in ')[0] + '")',
                variant=new.name,
                slower=tuple(cell.label for cell in own if "slower" in cell.verdicts()),
                faster=tuple(cell.label for cell in own if "faster" in cell.verdicts()),
                undecided=tuple(c.label for c in own if c.verdict in ("inconclusive", "missing")),
                changes=tuple(f"{label} {words}" for label, words in said if words),
                absence=own[0].reason if own and is_missing else "",
            )
        )
    return found


def lines(series: Sequence[Patch]) -> Iterator[str]:
    """Yield each patch, and indented below it what it moved."""
    for number, patch in enumerate(series, 1):
        yield f"{number}/{len(series)} {patch.description}"
        said = limited(list(patch.changes), _MOST_NAMED)
        if patch.absence:
            said = [f"not compared: {patch.absence}"]
        elif patch.undecided:
            said.append(f"undecided: {few(patch.undecided, 'benchmark')}")
        yield from (f"  {line}" for line in said or ["no change"])
