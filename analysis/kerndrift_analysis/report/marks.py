"""How a cell looks, in every format: its text, its shade and the colours of the shades."""

import math
from bisect import bisect_right

from ..base.text import figure, percent, signed
from ..compare import asides
from ..compare.verdicts import Cell
from ..history.findings import Finding

STEPS = (0.05, 0.15, 0.4, 1.0)
"""Where one shade of slower gives way to the next. Faster mirrors it by ratio."""
_LOG_STEPS = [math.log1p(step) for step in STEPS]

# Orange against blue stays apart in every common colour blindness, and the sign is written too.
LIGHT = {
    "slower": ("#fdebd3", "#fbcf98", "#f5a455", "#bd5210", "#7f2f08"),
    "faster": ("#e0edf8", "#b6d6ee", "#7fb6de", "#2a6fb0", "#12427c"),
}
DARK = {
    "slower": ("#40301f", "#66421c", "#8f541a", "#ee9440", "#ffc488"),
    "faster": ("#1f3143", "#1f4569", "#245f99", "#62aeef", "#aad5ff"),
}
STRONG = 3
"""From this index on, a shade needs text of the opposite colour."""


def deciding_change(cell: Cell) -> float:
    """Return the change that the verdict rests on."""
    if cell.before_sharing:
        return max((aside.change for aside in cell.asides(asides.SHARING).values()), key=abs)
    return cell.modelled.change if cell.modelled and cell.modelled.decides else cell.change or 0


def size(cell: Cell) -> float:
    return abs(math.log1p(deciding_change(cell)))


def shade(cell: Cell) -> str:
    if cell.verdict in ("slower", "faster"):
        return f"{cell.verdict}-{bisect_right(_LOG_STEPS, size(cell))}"
    if cell.verdict != "missing":
        return cell.verdict
    return cell.status if cell.status in ("skipped", "failed") else "not-applicable"


def of_finding(finding: Finding) -> str:
    """What may be zero has no percentage, so its difference is given."""
    if finding.unit in asides.BY_UNIT:
        return signed(round(finding.new_value - finding.base_value, 2))
    return percent(finding.change)


def shade_of_finding(finding: Finding) -> str:
    step = bisect_right(_LOG_STEPS, abs(math.log1p(finding.change)))
    return "unchanged" if finding.kind == "machine" else f"{finding.verdict}-{step}"


def legend() -> list[tuple[str, str]]:
    """Return every shade with its meaning, from the fastest to the slowest and then the rest."""
    ends = [(f"faster-{n + 1}", percent(1 / (1 + step) - 1)) for n, step in enumerate(STEPS)]
    return [
        *reversed(ends),
        ("faster-0", "faster"),
        ("slower-0", "slower"),
        *((f"slower-{n + 1}", percent(step)) for n, step in enumerate(STEPS)),
        ("unchanged", "= unchanged"),
        ("inconclusive", "? inconclusive"),
        ("skipped", "skip"),
        ("failed", "FAIL"),
        ("not-applicable", "n/a"),
    ]


def brief(value: float) -> str:
    """Return a figure in about five characters."""
    for limit, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value >= limit * 9.995:
            return f"{figure(value / limit)}{suffix}"
    return figure(value)
